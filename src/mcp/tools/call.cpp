// What all the tools share: checking the arguments, and shaping the result.

#include <cmath>

#include "mcp/tools/tools.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

/// As much of JSON Schema as the catalog's inputs use.
bool fits(const json::value& value, const json::object& schema) {
    const json::value& type = schema.at("type");
    if (const json::value* choices = schema.if_contains("enum")) return contains(choices->as_array(), value);
    if (type == "string") return value.is_string();
    if (type == "boolean") return value.is_bool();
    if (type == "number") return value.is_number();
    if (type == "integer") return value.is_number() && std::fmod(value.to_number<double>(), 1) == 0;
    return value.is_array() && std::ranges::all_of(value.get_array(), [&](const json::value& item) {
               return fits(item, schema.at("items").as_object());
           });
}

void check_arguments(const ToolCall& call, const json::object& schema) {
    const json::object& known = schema.at("properties").as_object();
    for (const auto& [name, value] : call.arguments()) {
        if (!known.contains(name)) {
            std::vector<std::string_view> names;
            for (const auto& property : known) names.emplace_back(property.key());
            fail("there is no argument {}; this tool takes [{}]", quoted(name), fmt::join(names, ", "));
        }
        if (!value.is_null() && !fits(value, known.at(name).as_object()))
            fail("the argument {} must fit {}", quoted(name), json::serialize(known.at(name)));
    }
    const json::value* required = schema.if_contains("required");
    for (const json::value& name : required != nullptr ? required->as_array() : json::array()) {
        if (call.find(name.as_string()) == nullptr)
            fail("the argument {} is missing{}", quoted(name.as_string()),
                 name == "sandbox" ? "; get one from create_sandbox" : "");
    }
}

void add_news(json::object& fields, const News& news) {
    json::array& denials = fields["denials"].emplace_array();
    for (const Denial& denial : news.denials) {
        denials.push_back(json::object{{"kind", denial.kind},
                                       {"target", valid_utf8(denial.target)},
                                       {"count", denial.count},
                                       {"hint", valid_utf8(denial.hint)}});
    }
    if (!news.notices.empty()) fields["notices"] = json::array(news.notices.begin(), news.notices.end());
}

}  // namespace

json::object Tool::call(ToolCall& use) const {
    ToolResult result;
    try {
        check_arguments(use, description.at("inputSchema").as_object());
        result = run(use);
    } catch (const Error& error) {
        result.fields["error"] = valid_utf8(error.what());
        result.is_error = true;
    }
    add_news(result.fields, use.last_news());
    // The same twice, for clients from before structured content.
    json::array content;
    content.push_back(json::object{{"type", "text"}, {"text", json::serialize(result.fields)}});
    if (!result.image.empty()) content.push_back(std::move(result.image));
    json::object answer{{"content", std::move(content)}, {"isError", result.is_error}};
    answer["structuredContent"] = std::move(result.fields);
    return answer;
}

const json::value* ToolCall::find(std::string_view name) const {
    const json::value* value = arguments_.if_contains(name);
    return value != nullptr && !value->is_null() ? value : nullptr;
}

std::string ToolCall::text(std::string_view name) const {
    const json::value* value = find(name);
    return value != nullptr ? std::string(std::string_view(value->as_string())) : "";
}

std::string ToolCall::word(std::string_view name, size_t longest) const {
    std::string given = text(name);
    if (given.empty()) fail("{} is empty", name);
    if (given.find('\0') != std::string::npos) fail("{} holds a NUL character", name);
    if (given.size() > longest) fail("{} is longer than {} bytes; put long text in a file", name, longest);
    return given;
}

bool ToolCall::flag(std::string_view name) const {
    const json::value* value = find(name);
    return value != nullptr && value->as_bool();
}

std::optional<double> ToolCall::number(std::string_view name) const {
    const json::value* value = find(name);
    if (value == nullptr) return std::nullopt;
    if (value->to_number<double>() < 0) fail("{} must not be negative", name);
    return value->to_number<double>();
}

uint64_t ToolCall::count(std::string_view name, uint64_t otherwise) const {
    constexpr double farthest = 0x1p62;
    const std::optional<double> given = number(name);
    return given ? static_cast<uint64_t>(std::min(*given, farthest)) : otherwise;
}

std::optional<Duration> ToolCall::seconds(std::string_view name) const {
    constexpr double longest = 1e8;
    const std::optional<double> given = number(name);
    if (!given) return std::nullopt;
    return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(*given, longest)));
}

ServedSandbox& ToolCall::sandbox() {
    if (!sandbox_) sandbox_ = sandboxes_.find(text("sandbox"));
    return *sandbox_;
}

std::unique_lock<std::timed_mutex> ToolCall::wait_for_turn(std::timed_mutex& turn) const {
    std::unique_lock lock(turn, std::defer_lock);
    while (!is_cancelled()) {
        if (lock.try_lock_for(glance)) return lock;
    }
    fail("it was cancelled");
}

void ToolCall::set_progress(const std::string& line) {
    const std::scoped_lock lock(mutex_);
    progress_ = line;
}

std::string ToolCall::progress() {
    const std::scoped_lock lock(mutex_);
    return progress_;
}

const News& ToolCall::last_news() {
    if (sandbox_) sandbox_->background.tell_of_endings(news);
    return news;
}

}  // namespace agentbox::mcp
