// The limits that init holds for one job among several. The sandbox's own are held from outside.

#include <csignal>

#include "jobs/reapers.hpp"
#include "sys/text.hpp"

namespace agentbox {

using namespace protocol;
using namespace std::chrono_literals;

void Reapers::watch_own_limits(Poller& poller) {
    const auto is_limited = [](const auto& entry) {
        const Limits& limits = entry.second.own_limits;
        return !entry.second.is_killed && (limits.memory || limits.cpu_time || limits.pids);
    };
    if (!any_of(reapers_, is_limited)) return;
    poller.at(next_look_, [this, is_limited] {
        const auto start = Clock::now();
        for (auto& entry : reapers_) {
            if (is_limited(entry)) hold_to_own_limits(entry.second);
        }
        const auto end = Clock::now();
        next_look_ = end + std::clamp<Clock::duration>(4 * (end - start), 5ms, 50ms);
    });
}

void Reapers::hold_to_own_limits(Reaper& reaper) {
    const Limits& limits = reaper.own_limits;
    JobMeter& meter = reaper.meter;
    const auto is_over = [&](uint64_t bytes) { return limits.memory && bytes > limits.memory->count; };
    meter.look();
    meter.polled.reached_pids |= limits.pids && meter.threads() >= *limits.pids;
    const uint64_t memory = is_over(meter.memory()) ? meter.exact_memory() : 0;
    // Between vfork and exec a child shows its parent's memory, so an excess must show twice.
    if (std::exchange(reaper.was_over_memory, is_over(memory)) && is_over(memory)) {
        meter.polled.memory_bytes = memory;
        kill_job(reaper, Breach::own_memory);
    } else if (limits.cpu_time && std::chrono::microseconds(meter.cpu_microseconds) > *limits.cpu_time) {
        kill_job(reaper, Breach::own_cpu_time);
    }
}

void Reapers::free_memory(const FreeMemory& request) {
    // What is dying already may be enough.
    if (!reaperless_.empty() || any_of(reapers_, [](const auto& entry) { return entry.second.is_killed; }))
        return;
    Reaper* largest = nullptr;
    uint64_t total = 0;
    for (auto& [job, reaper] : reapers_) {
        reaper.meter.look();
        total += reaper.meter.memory();
        if (largest == nullptr || reaper.meter.memory() > largest->meter.memory()) largest = &reaper;
    }
    if (largest != nullptr && total >= request.held_bytes / 2) kill_job(*largest, Breach::shared_memory);
}

void Reapers::kill_job(Reaper& reaper, Breach breach) {
    reaper.is_killed = true;
    reaper.meter.polled.breach = breach;
    kill(reaper.pid, SIGKILL);
}

}  // namespace agentbox
