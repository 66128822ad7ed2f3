#include "policy/flag_text.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view escaped_quote = R"('\'')";

bool is_plain_word(std::string_view word) {
    return !any_of(word, [](unsigned char c) {
        return std::isalnum(c) == 0 && !contains(std::string_view("_-+=.,/:@%"), c);
    });
}

}  // namespace

std::string origin_of(const Policy& policy, const std::string& key, const std::string& item) {
    auto found = policy.origins.find(key + '=' + item);
    if (found == policy.origins.end()) found = policy.origins.find(key);
    return found == policy.origins.end() ? built_in_origin : found->second;
}

std::string FlagUse::str() const {
    if (argument.empty()) return name;
    if (is_plain_word(argument)) return fmt::format("{} {}", name, argument);
    return fmt::format("{} '{}'", name, replaced(argument, "'", escaped_quote));
}

std::optional<FlagUse> FlagUse::parse(std::string_view text) {
    const size_t space = text.find(' ');
    if (!text.starts_with("--") || space == std::string_view::npos) return std::nullopt;
    FlagUse flag{std::string(text.substr(0, space)), std::string(text.substr(space + 1))};
    if (flag.argument.size() > 2 && flag.argument.starts_with('\''))
        flag.argument = replaced(flag.argument.substr(1, flag.argument.size() - 2), escaped_quote, "'");
    return flag.str() == text ? std::optional(flag) : std::nullopt;
}

Setting FlagUse::setting() const {
    for (const Option& option : options()) {
        for (const Flag& flag : option.flags) {
            if (flag.long_name() == name) return setting_from_flag(option, flag, argument);
        }
    }
    fail("unknown option {}", name);
}

Policy with_flags(Policy policy, const std::vector<FlagUse>& flags) {
    for (const FlagUse& flag : flags) apply_setting(policy, flag.setting(), {flag.name});
    return policy;
}

}  // namespace agentbox
