#include "approval/command_screen.hpp"

#include "approval/approver.hpp"
#include "audit/words.hpp"
#include "backends/backends.hpp"
#include "plan/allowed_programs.hpp"
#include "plan/inside_files.hpp"
#include "plan/programs.hpp"
#include "policy/deny_patterns.hpp"
#include "sys/notice.hpp"

namespace agentbox {

namespace {

constexpr size_t longest_subject = 1024;

/// Whether commands.allow lets a command start with `program`. True also where no entry could help, because
/// the program is not there or the policy cannot be met; the run then says so.
bool lists_program(const Policy& policy, const Host& host, const std::string& program) try {
    if (policy.commands.allow.empty()) return true;
    Policy lenient = policy;
    lenient.strict = false;  // what is degraded is not known yet
    const Plan plan = make_plan(lenient, host, "");
    const InsideFiles inside(plan, *host.files);
    const ProgramFiles allowed(plan.commands);
    bool is_there = false;
    for (const std::string& path : places_to_search(program, plan.environment, plan.start_folder)) {
        const Resolved found = resolve(inside, path);
        const auto host_path = inside.place_of(found.path).host_path;
        if (!is_executable(found.info) || !host_path) continue;
        if (allowed.holds(host_path->str())) return true;
        is_there = true;
    }
    return !is_there;
} catch (const Error&) {
    return true;
}

}  // namespace

void ask_about_program(Policy& policy, const Host& host, const std::vector<std::string>& command,
                       Result& result) {
    if (!asks(policy.approval) || command.empty() || lists_program(policy, host, command.front())) return;
    const Question question{Question::Kind::command, audit::command_line(command),
                            "--allow-command does not name its program",
                            fmt::format("--allow-command {}", audit::command_line({command.front()}))};
    const Asking::Outcome outcome = approver_for(policy, host, result.id).wait_for(question);
    result.approvals.add({"command", command.front(), std::string(name_of(outcome.answer)), outcome.by});
    if (outcome.answer != Answer::no) policy.commands.allow.push_back({command.front(), "the approval"});
}

bool CommandScreen::admit(const std::vector<std::string>& command, Result& result,
                          const std::function<void(Poller&)>& meanwhile) {
    const WrittenRule* rule = find_deny_pattern(policy_.commands, command);
    if (rule == nullptr || approved_.contains(command) || result.id == approved_once_) return true;

    const std::string line = audit::command_line(command);
    const std::string subject =
        audit::shortened(audit_.redactor_for(command, result.id).redact(line), longest_subject);
    const std::string pattern = fmt::format("the pattern '{}' from {}", rule->text, rule->origin);
    const std::string hint = fmt::format("remove {}", pattern);
    if (asks(policy_.approval)) {
        const Question question{Question::Kind::command, line, fmt::format("it matches {}", pattern), hint};
        const Asking::Outcome outcome = approver_for(policy_, host_, result.id).wait_for(question, meanwhile);
        result.approvals.add({"command", subject, std::string(name_of(outcome.answer)), outcome.by});
        if (outcome.answer == Answer::run) approved_.insert(command);
        if (outcome.answer == Answer::once) approved_once_ = result.id;
        if (outcome.answer != Answer::no) return true;
    }
    result.reason = Reason::exited;
    result.exit_code = exit_code::not_executable;
    result.denials.add({"command", subject, 1, hint});
    notice(result.error.emplace(fmt::format(
        "commands.deny_patterns refuses this command: it matches {}; change the command or the pattern",
        pattern)));
    return false;
}

}  // namespace agentbox
