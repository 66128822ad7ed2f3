#pragma once

#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

enum class Covered {
    all,
    all_that_show,  ///< an overlay remembers for a while that a name was missing, or led elsewhere
    not_all,
};

/// Lays covers in a sandbox that is running, from a process that enters its mount namespace and that its
/// command cannot see. A mask is read-only, and a shadow only protects. A target that has a cover keeps it,
/// and gets the new one on top if it is among `outdated`. The late covers at `lifted` are taken off.
Covered lay_late_covers(int mount_namespace, const Identity& identity, const std::vector<Mount>& covers,
                        const std::vector<Path>& outdated, const std::vector<Path>& lifted);

}  // namespace agentbox
