#include "workspace/ignore_rules.hpp"

#include <boost/range/adaptor/reversed.hpp>

#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view any_folders = "**";

/// Goes back only to the latest "**", so that no pattern takes exponential time.
bool matches(const std::vector<std::string>& pattern, const std::vector<std::string_view>& names) {
    std::optional<std::pair<size_t, size_t>> retry;
    size_t at = 0;
    for (size_t name = 0; name < names.size();) {
        if (at < pattern.size() && pattern[at] == any_folders) {
            retry = {++at, name};
        } else if (at < pattern.size() && name_matches(pattern[at], names[name])) {
            ++at;
            ++name;
        } else if (retry) {
            at = retry->first;
            name = ++retry->second;
        } else {
            return false;
        }
    }
    return at == pattern.size();
}

}  // namespace

IgnoreRules::IgnoreRules(std::string_view text) {
    constexpr size_t most_rules = 1000;  // the project is untrusted, and each rule is tried on each path
    for (std::string_view line : split(text, '\n')) {
        if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
        if (line.ends_with('\r')) line.remove_suffix(1);
        while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
        if (line.empty() || line.starts_with('#') || rules_.size() == most_rules) continue;
        Rule& rule = rules_.emplace_back(Rule{{}, line.starts_with('!'), line.ends_with('/')});
        if (rule.is_exception) line.remove_prefix(1);
        if (rule.needs_folder) line.remove_suffix(1);
        if (line.find('/') == std::string_view::npos) rule.names.emplace_back(any_folders);
        for (const std::string_view name : split(line, '/')) rule.names.emplace_back(name);
    }
}

std::optional<bool> IgnoreRules::ignores(std::string_view path, bool is_folder) const {
    const std::vector<std::string_view> names = split(path, '/');
    for (const Rule& rule : boost::adaptors::reverse(rules_)) {
        if ((is_folder || !rule.needs_folder) && matches(rule.names, names)) return !rule.is_exception;
    }
    return std::nullopt;
}

}  // namespace agentbox
