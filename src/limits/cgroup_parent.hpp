#pragma once

#include <memory>

#include "sys/files.hpp"

namespace agentbox {

constexpr std::string_view cgroup_prefix = "agentbox-";

/// A cgroup v2 under which we may create others that have the memory and pids controllers.
class CgroupParent {
public:
    /// Tries the cgroups above ours, then our own, then a transient scope from the user's systemd.
    static std::unique_ptr<CgroupParent> find(const std::string& id);

    explicit CgroupParent(Fd folder) : folder_(std::move(folder)) {}
    CgroupParent(const CgroupParent&) = delete;
    ~CgroupParent();

    int folder() const { return folder_.get(); }
    bool offers(std::string_view controller) const;

private:
    bool enable_controllers();
    bool step_aside(const std::string& id);

    Fd folder_;
    std::string own_leaf_;  ///< where we moved ourselves, if we have to move back
    Fd own_leaf_lock_;
};

/// Creates a cgroup and locks it. The lock is what tells a live one from one whose supervisor was killed.
Fd make_locked_cgroup(int parent, const std::string& name);

}  // namespace agentbox
