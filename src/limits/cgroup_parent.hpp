#pragma once

#include <memory>

#include "limits/cgroup_places.hpp"
#include "sys/files.hpp"

namespace agentbox {

constexpr mode_t cgroup_mode = 0755;

/// A cgroup v2 under which we may create others that have the memory and pids controllers.
class CgroupParent {
public:
    /// Tries the delegated cgroups above ours, then our own, then a transient scope from systemd. Null if
    /// each would take the sandbox out of a limit of ours.
    static std::unique_ptr<CgroupParent> find(const std::string& id);

    CgroupParent() = default;
    CgroupParent(const CgroupParent&) = delete;
    ~CgroupParent();

    int folder() const { return folder_.get(); }
    /// Gives its children another controller, enabling that in as many delegated cgroups above as need it.
    bool enable_from_above(std::string_view controller) const;

private:
    bool open_if_ours(const Path& path);
    bool use_delegated(const Path& own, const std::string& id);
    bool use_scope(const Path& own, const std::string& id);
    bool step_aside(pid_t occupant, const std::string& id);

    Path path_;
    Path top_;  ///< of the delegated subtree
    Fd folder_;
    pid_t placeholder_ = 0;  ///< a child that keeps a scope in being, so that we can stay where we are
    std::string own_leaf_;   ///< where we moved ourselves, if we have to move back
    Fd own_leaf_lock_;
};

/// Creates a cgroup and locks it. The lock is what tells a live one from one whose supervisor was killed.
Fd make_locked_cgroup(int parent, const std::string& name);

/// Whether the children of `cgroup` have the controller.
bool is_enabled_below(int cgroup, std::string_view controller);
/// Gives the children of `cgroup` the memory and pids controllers.
bool enable_required_controllers(int cgroup);
bool enable_below(int cgroup, std::string_view controller);

}  // namespace agentbox
