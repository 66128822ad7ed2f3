#pragma once

#include "sys/fd.hpp"

namespace agentbox {

struct Plan;

/// Under a cgroup init lowers its score once it has keepers. It could not if a privileged supervisor had set
/// it.
bool sets_own_oom_score(const Plan& plan);

/// The whole life of the sandbox's first process.
[[noreturn]] void run_init(Fd supervisor, bool has_namespaces);

}  // namespace agentbox
