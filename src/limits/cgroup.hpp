#pragma once

#include "limits/cgroup_parent.hpp"
#include "policy/policy.hpp"

namespace agentbox {

/// One sandbox's cgroup v2: agentbox-ID/sandbox. The leaf has the processes and the limits. The holder above
/// it is there because systemd switches off the controllers that its own units do not need, on every reload,
/// and the kernel refuses that only while a child passes them on.
class Cgroup {
public:
    /// Null where this caller can have none. Also sweeps away those of killed runs.
    static std::unique_ptr<Cgroup> create(const std::string& id);

    Cgroup(std::unique_ptr<CgroupParent> parent, std::string name);
    /// Kills what is left, and removes it.
    ~Cgroup();

    bool offers(std::string_view controller) const;
    int descriptor() const { return leaf_.get(); }
    /// Throws if one cannot be set. Afterwards `offers` tells whether "cpu" and "io" could be had.
    void set_limits(const Limits& limits) const;
    /// At the memory limit the kernel then kills the largest process, and not all of them.
    void let_kernel_kill_singly() const { write("memory.oom.group", "0"); }

    std::chrono::microseconds cpu_time() const;
    uint64_t peak_memory() const;
    uint64_t processes() const;
    uint64_t refused_forks() const;
    uint64_t oom_kills() const;

private:
    bool make_folders();
    void write(const char* file, const std::string& value) const;
    uint64_t read(const char* file, std::string_view key) const;
    void limit_disks(Bytes rate) const;

    std::unique_ptr<CgroupParent> parent_;
    std::string name_;
    Fd holder_;
    Fd leaf_;
};

}  // namespace agentbox
