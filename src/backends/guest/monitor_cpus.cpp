#include "backends/guest/monitor_cpus.hpp"

#include "sys/cpus.hpp"

namespace agentbox::guest {
namespace {

using namespace std::chrono_literals;

// Ids count up from ours, and we have no /proc to list them.
constexpr pid_t usual_last_thread = 160;
constexpr pid_t last_thread_of_a_busy_start = 4096;

void move_threads(pid_t last, const cpu_set_t& cpus) {
    for (pid_t thread = 2; thread <= last; ++thread) sched_setaffinity(thread, sizeof cpus, &cpus);
}

}  // namespace

void MonitorCpus::gather() {
    const int current = sched_getcpu();
    if (current < 0 || !our_several_cpus()) return;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(current, &one);
    move_threads(usual_last_thread, one);
    // Twice, for a thread that is being born the first time.
    releases_ = {Clock::now() + 25ms, Clock::now() + 200ms};
}

void MonitorCpus::watch(Poller& poller) {
    if (releases_.empty()) return;
    poller.at(releases_.front(), [this] {
        releases_.pop_front();
        if (const auto cpus = our_several_cpus()) move_threads(last_thread_of_a_busy_start, *cpus);
    });
}

}  // namespace agentbox::guest
