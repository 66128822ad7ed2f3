#include "gate/confined/http/head.hpp"

#include <strings.h>

#include "policy/net_address.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

auto is_named(std::string_view name) {
    return [name](const Field& field) {
        return field.name.size() == name.size() &&
               strncasecmp(field.name.data(), name.data(), name.size()) == 0;
    };
}

}  // namespace

bool status_allows_body(unsigned status) {
    constexpr unsigned no_content = 204;
    constexpr unsigned not_modified = 304;
    return status / 100 != 1 && status != no_content && status != not_modified;
}

bool Head::is_interim() const {
    return status / 100 == 1;
}

size_t Head::count(std::string_view name) const {
    return std::count_if(fields.begin(), fields.end(), is_named(name));
}

std::string Head::get(std::string_view name) const {
    std::string joined;
    for (const Field& field : fields) {
        if (is_named(name)(field)) joined += (joined.empty() ? "" : ", ") + field.value;
    }
    return joined;
}

std::vector<std::string> Head::items(std::string_view name) const {
    const std::string joined = lower_case(get(name));
    std::vector<std::string> found;
    for (const std::string_view item : split(joined, ',')) found.emplace_back(trim(item));
    return found;
}

void Head::erase(std::string_view name) {
    std::erase_if(fields, is_named(name));
}

void Head::set(std::string_view name, std::string value) {
    erase(name);
    fields.push_back({std::string(name), std::move(value)});
}

Head failure_head(const Failure& failure) {
    Head head{.status = static_cast<unsigned>(failure.status)};
    head.set("Content-Type", "text/plain; charset=utf-8");
    head.set("Content-Length", std::to_string(failure_text(failure).size()));
    return head;
}

std::string failure_text(const Failure& failure) {
    return fmt::format("agentbox: {}\n", failure.what());
}

}  // namespace agentbox::gate
