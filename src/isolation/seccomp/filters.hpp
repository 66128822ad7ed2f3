#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <span>

#include "plan/plan.hpp"

namespace agentbox {

/// A rename or link with this as its sixth argument is not put to init, which could not answer its own. A
/// command that passes it only goes without init's help.
constexpr uint64_t unasked_call = 0x6167656e74626f78;

/// A plan's seccomp programs, ready to load.
struct Filters {
    explicit Filters(const SeccompPlan& plan, bool with_init_rules = false);
    /// Those of the plan's commands.
    static Filters of_commands(const Plan& plan);

    std::vector<sock_filter> main;
    bool notifies = false;   ///< the supervisor
    bool asks_init = false;  ///< through the supervisor, if that has the listener
    /// syscalls.deny, or empty. It is apart from `main` because init must not lose the calls that it needs.
    std::vector<sock_filter> denials;

    // A notification does not say which rule raised it. Where some are only reports, the supervisor runs
    // these two itself to learn what the call's fate is.
    std::vector<sock_filter> verdicts;          ///< `main` as it would be without the reports
    std::vector<sock_filter> reported_denials;  ///< what `denials` leaves to the supervisor, or empty
};

/// `filters.main` for a command whose calls a CallTracer relays.
std::vector<sock_filter> filter_for_tracer(const Filters& filters, const SeccompPlan& plan);

/// What the kernel would make of `call`: a SECCOMP_RET value.
uint32_t evaluate(std::span<const sock_filter> program, const seccomp_data& call);

/// The guard of `plan` that refuses `call` even when syscalls.allow names it.
std::optional<Guard> refusing_guard(const SeccompPlan& plan, const seccomp_data& call);

/// Throws if a name is no system call.
void check_syscall_names(const SyscallPolicy& policy);

/// Binds this thread and its future children. Returns the descriptor for notifications, if wanted.
Fd load_filter(const std::vector<sock_filter>& program, bool with_listener = false);

}  // namespace agentbox
