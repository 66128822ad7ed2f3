#pragma once

#include <sys/types.h>

#include <map>

#include "sys/event_loop.hpp"

namespace agentbox {

/// Counts processes and threads where neither a cgroup nor RLIMIT_NPROC can.
class ForkQuota {
public:
    ForkQuota(pid_t init, uint64_t limit) : init_(init), limit_(limit) {}

    /// Called as `thread` waits in fork or clone.
    bool admit(pid_t thread);

private:
    void recount();

    pid_t init_;
    uint64_t limit_;
    uint64_t at_most_ = 1;  ///< exits go unseen, so this only rises between recounts
    std::map<pid_t, Clock::time_point> admitted_;
};

}  // namespace agentbox
