#pragma once

#include "core/base/fd.hpp"
#include "core/spec.hpp"
#include "plan/guest.hpp"

namespace agentbox::guest {

/// The root that the bridge and the monitor live in: the monitor's own files, and the guest's root in a
/// folder.
class MonitorRoot {
public:
    /// Opens the host's paths, while this process still has the caller's right to reach them.
    MonitorRoot(const GuestPlan& plan, const Identity& identity);
    /// Moves into it, and lets go of the host's root. `guest_root` is built, and still writable.
    void enter(int guest_root);

private:
    Fd make_tree(const MonitorFile& file, Fd source) const;

    const GuestPlan& plan_;
    bool could_write_proc_;
    std::vector<Fd> sources_;  ///< beside plan_.files
};

}  // namespace agentbox::guest
