#pragma once

#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// Denies every file access that `plan` does not allow, and, as far as the ABI goes, signals and unix
/// sockets that lead out of the sandbox.
/// It binds this thread and its future children.
void enforce_landlock(const LandlockPlan& plan);

}  // namespace agentbox
