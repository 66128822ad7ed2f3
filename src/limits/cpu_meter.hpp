#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "sys/processes.hpp"

namespace agentbox {

/// The CPU time of a process tree, dead children included, without a cgroup.
///
/// The kernel credits a child's time to the parent that waits for it, and to nobody if the parent ignores
/// SIGCHLD. So we also add up what we saw ourselves, and believe the larger sum. That misses only what
/// such children use after our last look.
class CpuMeter {
public:
    explicit CpuMeter(pid_t init) : init_(init) {}

    std::chrono::microseconds measure(const std::vector<ProcessEntry>& tree);

private:
    pid_t init_;
    std::optional<std::chrono::nanoseconds> init_at_first_;
    std::map<pid_t, std::chrono::nanoseconds> last_seen_;
    std::chrono::nanoseconds seen_{};
};

}  // namespace agentbox
