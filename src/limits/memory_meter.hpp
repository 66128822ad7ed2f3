#pragma once

// The memory of a process tree, without a cgroup. Pages that the kernel can drop, those of files on
// disk, do not count.

#include "core/base/fd.hpp"
#include "limits/open_files.hpp"

namespace agentbox {

struct RoughResident {
    uint64_t total = 0;
    uint64_t most_mapped_files = 0;  ///< of one process, and not in the total
};
/// Cheap, and never too low: a page counts once for each process that maps it.
RoughResident resident_upper_bound(const std::vector<ProcessEntry>& tree);

struct Resident {
    uint64_t own = 0;
    uint64_t shared = 0;  ///< anonymous shared mappings, and those of memfds that are no longer open
};
/// Slow, since the kernel walks every page table: a shared page counts once. Mappings of tmpfs files,
/// SysV segments and the memfds in `counted` are left to those who count the whole file.
Resident resident_exact(const std::vector<ProcessEntry>& tree, const NamelessFiles& counted);

/// How much those shared mappings span. Their pages stay in memory even when no page table holds them.
uint64_t shared_mappings_span(const std::vector<ProcessEntry>& tree, const NamelessFiles& counted);
/// All shared memory on the machine.
uint64_t machines_shared_memory();

/// How much memory a process tree can have filled between two looks, however far apart they were. The kernel
/// counts the page faults of the dead too, and one fault brings in one anonymous page but many of a file.
class FaultMeter {
public:
    uint64_t bytes_since_last_look(pid_t init, const std::vector<ProcessEntry>& tree);

private:
    uint64_t faults_ = 0;
    std::optional<uint64_t> huge_faults_;  ///< of the whole machine, which is all that the kernel tells
};

/// What SysV segments, semaphores and queues hold, from the files in /proc/sysvipc.
uint64_t ipc_memory(const std::vector<Fd>& tables);

}  // namespace agentbox
