#include "policy/deny_patterns.hpp"

#include <re2/re2.h>

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

RE2::Options syntax() {
    RE2::Options options;
    options.set_log_errors(false);
    options.set_never_capture(true);
    options.set_dot_nl(true);  // inline code often spans lines
    return options;
}

}  // namespace

void check_deny_pattern(const std::string& pattern) {
    if (pattern.empty()) fail("an empty pattern would refuse every command; remove it");
    const RE2 expression(pattern, syntax());
    if (!expression.ok()) {
        fail("'{}' is not a valid pattern: {}; the syntax is RE2's, without look-around or back-references",
             pattern, expression.error());
    }
}

const WrittenRule* find_deny_pattern(const CommandPolicy& policy, const std::vector<std::string>& command) {
    if (policy.deny_patterns.empty() || command.empty()) return nullptr;
    // No pattern matches a stray byte, not even ".".
    const std::string line = valid_utf8(fmt::to_string(fmt::join(command, " ")));
    const std::string without_folder = line.substr(valid_utf8(command.front()).rfind('/') + 1);
    for (const WrittenRule& rule : policy.deny_patterns) {
        const RE2 expression(rule.text, syntax());
        if (RE2::PartialMatch(line, expression) || RE2::PartialMatch(without_folder, expression))
            return &rule;
    }
    return nullptr;
}

}  // namespace agentbox
