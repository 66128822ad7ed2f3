#include "broker/call_reporter.hpp"

#include "seccomp/filters.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Libraries try these and then an older call, so their absence stops nothing.
constexpr std::string_view calls_with_fallback[] = {"clone3", "openat2", "fchmodat2", "pidfd_open",
                                                    "pidfd_send_signal"};

std::optional<uint64_t> count_filters(pid_t thread) {
    return keyed_number(read_process_file(thread, "status"), "Seccomp_filters:");
}

std::string_view advice_against(Guard guard) {
    switch (guard) {
        case Guard::no_setuid:
        case Guard::no_setgid: return "no setuid or setgid file can be made where the host is writable";
        case Guard::no_memfd: return "remove --noexec and --allow-command";
        case Guard::fixed_affinity: return "--cpus none";
        default: return "--isolation namespace";
    }
}

}  // namespace

CallReporter::CallReporter(const Plan& plan, pid_t init, CallObserver observe)
    : plan_(plan.seccomp),
      rules_(plan.seccomp),
      is_traced_(plan.commands.is_traced),
      observe_(std::move(observe)) {
    for (const std::string& name : plan_.adjustments.deny) {
        if (is_traced_ && seccomp::is_denial_reported(name))
            reported_denials_.insert(seccomp::number_of(name));
    }
    if (reported_denials_.empty()) return;
    filters_of_init_ = count_filters(init).value_or(0);
    if (plan.abilities.has_namespaces) return;
    // Here init stays outside the walls, and its child loads them.
    const Filters filters = seccomp::make_filters(plan_);
    filters_of_init_ += filters.walls.size() + (filters.questions.empty() ? 0 : 1);
}

bool CallReporter::is_denied_by_name(const seccomp_notif& call) const {
    if (!reported_denials_.contains(call.data.nr)) return false;
    // No process can shed a filter, so none can pass for init.
    const auto count = count_filters(static_cast<pid_t>(call.pid));
    return !count || *count > filters_of_init_;
}

uint32_t CallReporter::fate_of(const seccomp_notif& call) const {
    return is_denied_by_name(call) ? SCMP_ACT_ERRNO(EPERM) : rules_.verdict_on(call.data);
}

void CallReporter::report(const seccomp_notif& call, uint32_t fate, std::optional<int> error) const {
    if (!observe_) return;
    if (!error) {
        for (const ObservedCall& file : read_file_call(call)) observe_(file);
        return;
    }
    // The broker's other errors are those of limits, or of a call that it carried out.
    if (!is_traced_ || (fate == SECCOMP_RET_USER_NOTIF && error != EPERM)) return;
    const std::string name = seccomp::name_of_call(call.data.nr);
    if (error == ENOSYS && contains(calls_with_fallback, name)) return;
    observe_({.kind = ObservedCall::Kind::refused,
              .thread = static_cast<pid_t>(call.pid),
              .name = name.empty() ? std::to_string(call.data.nr) : name,
              .hint = hint_for(call, fate, name)});
}

std::string CallReporter::hint_for(const seccomp_notif& call, uint32_t fate, const std::string& name) const {
    if (name.empty()) return "agentbox knows no call of this number, so nothing allows it";
    if (contains(plan_.adjustments.deny, name)) return fmt::format("remove {} from syscalls.deny", name);
    if (fate == SECCOMP_RET_USER_NOTIF) return "its target is outside the sandbox, or not writable";
    if (const auto guard = rules_.firm_refusal_of(call.data)) return std::string(advice_against(*guard));
    return fmt::format("--set syscalls.allow={}", name);
}

}  // namespace agentbox
