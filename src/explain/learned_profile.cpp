#include "broker/observed_call.hpp"
#include "explain/learn.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// These steer the learning, and are no need of the command's.
bool is_left_out(std::string_view key) {
    return key.starts_with("approval.") || key == "audit.trace";
}

/// Layers add to lists, so what the base has must not come twice.
struct Without {
    template <typename Item>
    void operator()(std::vector<Item>& items, const std::vector<Item>& base) const {
        std::erase_if(items, [&](const Item& item) { return contains(base, item); });
    }
    void operator()(auto& /*single*/, const auto& /*base*/) const {}
};

/// Empty if the base already says it all. No line end survives `printable`, so a comment stays one.
std::string write_key(const Option& option, const Policy& base, const Policy& given, const Lesson& lesson) {
    const std::string_view name = option.key.substr(option.key.find('.') + 1);
    const Value inherited = option.binding.show(base);
    Value value = option.binding.show(given);
    const bool is_given = value != inherited;
    std::visit(Without(), value, inherited);

    std::string learned;
    for (const Proposal& grant : lesson.grants) {
        if (grant.flag.setting().key != option.key) continue;
        const std::string item = to_toml(Value(grant.flag.argument));
        learned = std::holds_alternative<List>(value)
                      ? fmt::format("{}    {},  # {}\n", learned, item, printable(grant.reason))
                      : fmt::format("{} = {}  # {}\n", name, item, printable(grant.reason));
    }
    if (learned.empty()) return is_given ? fmt::format("{} = {}  # as given\n", name, to_toml(value)) : "";
    if (!std::holds_alternative<List>(value)) return learned;
    std::string items;
    for (const std::string& item : std::get<List>(value))
        items += fmt::format("    {},  # as given\n", to_toml(Value(item)));
    return fmt::format("{} = [\n{}{}]\n", name, items, learned);
}

}  // namespace

std::string write_profile(const ProfileStore& store, const std::vector<std::string>& profiles,
                          const Policy& policy, const std::vector<std::string>& command,
                          const Lesson& lesson) {
    // A file may move or change, so what it says is copied. A built-in profile is only named.
    const bool starts_built_in =
        !profiles.empty() && any_of(builtin_profiles(), [&](const BuiltinProfile& builtin) {
            return builtin.name == profiles.front();
        });
    const std::string parent = starts_built_in ? profiles.front() : "high";
    const Policy base = build_policy(store, {parent}, {});

    std::string head =
        fmt::format("# Learned from: {}\n", printable(fmt::format("{}", fmt::join(shortened(command), " "))));
    if (!lesson.works) head += "# Incomplete: the command still fails under this profile.\n";
    head += fmt::format("version = {}\nextends = {}\n", profile_format_version, to_toml(Value(parent)));

    std::map<std::string_view, std::string> sections;
    for (const Option& option : options()) {
        if (is_left_out(option.key)) continue;
        const size_t dot = option.key.find('.');
        (dot == std::string_view::npos ? head : sections[option.key.substr(0, dot)]) +=
            write_key(option, base, policy, lesson);
    }
    for (const auto& [name, lines] : sections) {
        if (!lines.empty()) head += fmt::format("\n[{}]\n{}", name, lines);
    }
    return head;
}

}  // namespace agentbox
