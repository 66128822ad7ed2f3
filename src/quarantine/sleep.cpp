#include "quarantine/sleep.hpp"

#include "sys/cpu_clock.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox::quarantine {

std::optional<Sleep> Sleep::of(pid_t init) {
    if (init <= 0) return std::nullopt;
    // The time of a thread that is on a CPU is counted late.
    const auto may_be_running = [](pid_t thread) {
        const auto stat = stat_of(thread);
        return !stat || stat->state == 'R' || stat->state == 'D';
    };
    std::vector<ProcessEntry> processes = descendants_of(init);
    processes.push_back({init, 0, {init}});
    Sleep sleep;
    for (const ProcessEntry& process : processes) {
        const auto time = cpu_time_of(process.pid);
        if (!time || any_of(process.threads, may_be_running)) return std::nullopt;
        sleep.cpu_times_[process.pid] = *time;
    }
    sleep.init_ = init;
    sleep.since_ = std::chrono::system_clock::now();
    return sleep;
}

bool Sleep::has_lasted_through(FileTime time) const {
    // Twice, since a thread may run and stop between the reading of its time and that of its state.
    const auto is_unchanged = [this] {
        const std::optional<Sleep> now = of(init_);
        return now && now->cpu_times_ == cpu_times_;
    };
    if (time <= since_ || !is_unchanged()) return false;
    return is_unchanged();
}

}  // namespace agentbox::quarantine
