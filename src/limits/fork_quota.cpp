#include "limits/fork_quota.hpp"

#include "sys/processes.hpp"

namespace agentbox {

bool ForkQuota::admit(pid_t thread) {
    admitted_.erase(thread);  // its last fork is over
    if (at_most_ >= limit_) recount();
    if (at_most_ >= limit_ && thread != init_) return false;
    ++at_most_;
    admitted_[thread] = Clock::now();
    return true;
}

void ForkQuota::recount() {
    // A fork that we admitted may not have happened yet, if its thread is still waiting for a CPU.
    std::erase_if(admitted_, [](const auto& entry) {
        const auto stat = stat_of(entry.first);
        return !stat || stat->state != 'R' || Clock::now() - entry.second > std::chrono::seconds(1);
    });
    at_most_ = admitted_.size();
    for (const ProcessEntry& process : descendants_of(init_)) at_most_ += process.threads.size();
}

}  // namespace agentbox
