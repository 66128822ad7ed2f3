#include "limits/cpu_meter.hpp"

#include <unistd.h>

#include <ctime>
#include <utility>

#include "sys/cpu_clock.hpp"

namespace agentbox {
namespace {

using std::chrono::nanoseconds;

nanoseconds reaped_time(pid_t pid) {
    const auto stat = stat_of(pid);
    return nanoseconds(stat ? stat->reaped_ticks * (std::nano::den / sysconf(_SC_CLK_TCK)) : 0);
}

}  // namespace

std::chrono::microseconds CpuMeter::measure(const std::vector<ProcessEntry>& tree) {
    // Parents come first, so a child that is reaped meanwhile is missed rather than counted twice.
    nanoseconds credited = reaped_time(init_);
    // Once it stands, init works only for the command, as on its sockets and renames. A cgroup counts that
    // too.
    const nanoseconds of_init = cpu_time_of(init_).value_or(nanoseconds());
    if (!init_at_first_) init_at_first_ = of_init;
    for (const ProcessEntry& process : tree) {
        const auto own = cpu_time_of(process.pid);
        if (!own) continue;
        credited += *own + reaped_time(process.pid);
        const nanoseconds before = std::exchange(last_seen_[process.pid], *own);
        seen_ += *own >= before ? *own - before : *own;  // less means that the id was reused
    }
    // One walk can miss a process that is changing parents, so we forget only the dead.
    if (last_seen_.size() > tree.size())
        std::erase_if(last_seen_, [](const auto& entry) { return !cpu_time_of(entry.first); });
    return std::chrono::duration_cast<std::chrono::microseconds>(
        std::max(credited, seen_) + std::max(of_init - *init_at_first_, nanoseconds()));
}

}  // namespace agentbox
