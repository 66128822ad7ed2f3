#pragma once

#include <set>
#include <vector>

#include "broker/call_listener.hpp"
#include "core/base/path.hpp"

namespace agentbox {

bool is_removal(int call_number);

/// The kernel refuses to remove a mount point, but only in the namespace of the mount. So the supervisor
/// removes a masked build product for the command, and then the folders that the mask pinned.
///
/// The call only chooses among the plan's paths, and removing a file reveals nothing of it.
class Removals {
public:
    /// It adds to `removed`. Both outlive it.
    Removals(const std::vector<Path>& removable, std::set<Path>& removed)
        : removable_(removable), removed_(removed) {}

    /// Leaves a call that names any other file to the kernel.
    CallVerdict carry_out(const seccomp_notif& call) const;

private:
    const std::vector<Path>& removable_;
    std::set<Path>& removed_;
};

}  // namespace agentbox
