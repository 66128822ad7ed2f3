#pragma once

#include "plan/plan.hpp"

namespace agentbox {

/// Denies every file access that `plan` does not allow, and, as far as the ABI goes, signals and unix
/// sockets that lead out of the sandbox.
Fd make_landlock_ruleset(const LandlockPlan& plan);
/// On this thread and its future children.
void enforce_landlock(const Fd& ruleset);

}  // namespace agentbox
