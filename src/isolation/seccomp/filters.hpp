#pragma once

#include <linux/filter.h>

#include "plan/plan.hpp"

namespace agentbox {

/// A plan's seccomp programs, ready to load.
struct Filters {
    explicit Filters(const SeccompPlan& plan);

    std::vector<sock_filter> main;
    bool notifies = false;
    /// syscalls.deny, or empty. It is apart from `main` because init must not lose the calls that it needs.
    std::vector<sock_filter> denials;
};

/// Throws if a name is no system call.
void check_syscall_names(const SyscallPolicy& policy);

/// Binds this thread and its future children. Returns the descriptor for notifications, if wanted.
Fd load_filter(const std::vector<sock_filter>& program, bool with_listener = false);

}  // namespace agentbox
