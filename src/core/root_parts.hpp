#pragma once

#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// Makes the binds that show --rootfs or --image, all from one tree.
class RootParts {
public:
    void take_whole(Fd tree) { whole_ = std::move(tree); }
    /// The detached tree for `part`; empty if it is closed to us.
    Fd cut(const Mount& part, int scratch);
    /// While this is open, the image store keeps the root's files.
    Fd take_lock() { return std::move(lock_); }

private:
    Fd whole_;
    Fd lock_;
    bool is_staged_ = false;
};

}  // namespace agentbox
