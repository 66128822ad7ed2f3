#pragma once

#include "plan/plan.hpp"

namespace agentbox {

/// Denies this thread and its future children every file access that `plan` does not allow, and, as far
/// as the ABI goes, signals and unix sockets that lead out of the sandbox.
void enforce_landlock(const LandlockPlan& plan);

}  // namespace agentbox
