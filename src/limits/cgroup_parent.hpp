#pragma once

#include <memory>

#include "sys/files.hpp"

namespace agentbox {

constexpr std::string_view cgroup_prefix = "agentbox-";
constexpr mode_t cgroup_mode = 0755;

/// A cgroup v2 under which we may create others that have the memory and pids controllers.
class CgroupParent {
public:
    /// Tries the cgroups above ours, then our own, then a transient scope from the user's systemd.
    static std::unique_ptr<CgroupParent> find(const std::string& id);

    explicit CgroupParent(Fd folder) : folder_(std::move(folder)) {}
    CgroupParent(const CgroupParent&) = delete;
    ~CgroupParent();

    int folder() const { return folder_.get(); }

private:
    bool step_aside(const std::string& id);

    Fd folder_;
    std::string own_leaf_;  ///< where we moved ourselves, if we have to move back
    Fd own_leaf_lock_;
};

/// Creates a cgroup and locks it. The lock is what tells a live one from one whose supervisor was killed.
Fd make_locked_cgroup(int parent, const std::string& name);

/// Whether the children of `cgroup` have the controller.
bool is_enabled_below(int cgroup, std::string_view controller);
/// Gives the children of `cgroup` the memory and pids controllers.
bool enable_required_controllers(int cgroup);
/// Gives them another, enabling it in as many cgroups above as need it and are ours to change.
bool enable_from_above(int cgroup, std::string_view controller);

}  // namespace agentbox
