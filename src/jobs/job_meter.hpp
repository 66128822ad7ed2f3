#pragma once

#include <map>

#include "core/protocol.hpp"
#include "sys/processes.hpp"

namespace agentbox {

/// What one job among several uses, read from /proc inside the sandbox. The kernel reports a process only
/// to whoever waits for it, which misses one that is still running or whose parent is killed first.
class JobMeter {
public:
    explicit JobMeter(pid_t reaper) : reaper_(reaper) {}

    void look();
    /// As of the last look. A page counts once for each process that maps it.
    uint64_t memory() const { return memory_; }
    uint64_t threads() const { return threads_; }
    /// Without the processes that the reaper has reaped.
    uint64_t live_microseconds() const { return live_microseconds_; }
    /// Slow, but a shared page counts once.
    uint64_t exact_memory() const;

    /// The most that any look has seen.
    uint64_t cpu_microseconds = 0;
    uint64_t largest_process_bytes = 0;
    protocol::Polled polled;

private:
    pid_t reaper_;
    std::vector<pid_t> members_;
    uint64_t memory_ = 0;
    uint64_t threads_ = 0;
    uint64_t live_microseconds_ = 0;
    // The time of a child that nobody waits for is credited to nobody, so we also add up what we see.
    std::map<pid_t, uint64_t> own_microseconds_;
    uint64_t seen_microseconds_ = 0;
};

}  // namespace agentbox
