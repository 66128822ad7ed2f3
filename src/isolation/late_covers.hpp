#pragma once

#include "plan/plan.hpp"

namespace agentbox {

/// Lays covers in a sandbox that is running, from a process that enters its mount namespace and that its
/// command cannot see. A mask is read-only, and a shadow only protects. A target that is missing is passed
/// over. The late covers at `lifted` are taken off. Returns whether all the others were covered.
bool lay_late_covers(int mount_namespace, const Identity& identity, const std::vector<Mount>& covers,
                     const std::vector<Path>& lifted);

}  // namespace agentbox
