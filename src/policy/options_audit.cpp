#include "policy/bindings.hpp"
#include "policy/deny_patterns.hpp"

namespace agentbox {
namespace {

Bytes parse_log_size(std::string_view text) {
    constexpr Bytes smallest{4096};
    const Bytes size = parse_size(text);
    if (size.count < smallest.count) fail("a log file's size must be at least {}", to_text(smallest));
    return size;
}

uint64_t parse_file_count(std::string_view text) {
    const uint64_t count = parse_count(text);
    if (count < 2) fail("at least 2 files are needed, or each rotation would empty the log");
    return count;
}

Binding deny_patterns() {
    const auto parse = [](const std::string& pattern, const Origin& origin) {
        check_deny_pattern(pattern);
        return WrittenRule{pattern, origin.place};
    };
    return bind::list_of(FIELD(commands.deny_patterns), parse,
                         [](const WrittenRule& rule) { return rule.text; });
}

Setting no_audit(const std::string& /*argument*/) {
    return {"audit.enabled", false};
}

}  // namespace

std::vector<Option> audit_options() {
    return {
        {"commands.deny_patterns",
         {},
         "refuse a command line that matches one of these patterns",
         deny_patterns()},
        {"approval.ask",
         {{"--ask"}},
         "ask at the terminal before denying a host or a command",
         bind::boolean(FIELD(approval.ask))},
        {"approval.command",
         {},
         "ask this shell command instead of the terminal",
         bind::text(FIELD(approval.command))},
        {"approval.timeout",
         {},
         "how long a question waits for its answer",
         bind::limit(FIELD(approval.timeout), parse_duration)},
        {"audit.enabled",
         {{"--no-audit", "", no_audit}},
         "leave this run out of the audit log",
         bind::boolean(FIELD(audit.enabled))},
        {"audit.required",
         {},
         "refuse to run if the audit log cannot be written",
         bind::boolean(FIELD(audit.required))},
        {"audit.max_size",
         {},
         "the size at which the log rotates",
         bind::limit(FIELD(audit.max_size), parse_log_size)},
        {"audit.max_files",
         {},
         "how many log files are kept",
         bind::limit(FIELD(audit.max_files), parse_file_count)},
        {"findings.end_run", {}, "end a run that looks like abuse", bind::boolean(FIELD(findings.end_run))},
    };
}

}  // namespace agentbox
