#pragma once

#include "sys/fd.hpp"

namespace agentbox {

struct Plan;

/// Under a cgroup init lowers its score once it has keepers. It could not if a privileged supervisor had set
/// it.
bool sets_own_oom_score(const Plan& plan);

/// Whoever lets go of the sandbox's mounts last spends the time that taking them apart needs.
enum class LastToLeave { supervisor, init };

/// The whole life of the sandbox's first process.
[[noreturn]] void run_init(Fd supervisor, bool has_namespaces, LastToLeave last);

}  // namespace agentbox
