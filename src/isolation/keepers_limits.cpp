// The limits that init holds for one job among several. The sandbox's own are held from outside.

#include <csignal>

#include "isolation/keepers.hpp"
#include "sys/text.hpp"

namespace agentbox {

using namespace protocol;
using namespace std::chrono_literals;

void Keepers::watch_own_limits(Wakeups& wakeups) {
    const auto is_limited = [](const auto& entry) {
        const Limits& limits = entry.second.own_limits;
        return !entry.second.is_killed && (limits.memory || limits.cpu_time || limits.pids);
    };
    if (!any_of(keepers_, is_limited)) return;
    wakeups.at(next_look_, [this, is_limited] {
        const auto start = Clock::now();
        for (auto& entry : keepers_) {
            if (is_limited(entry)) hold_to_own_limits(entry.second);
        }
        const auto end = Clock::now();
        next_look_ = end + std::clamp<Clock::duration>(4 * (end - start), 5ms, 50ms);
    });
}

void Keepers::hold_to_own_limits(Keeper& keeper) {
    const Limits& limits = keeper.own_limits;
    JobMeter& meter = keeper.meter;
    const auto is_over = [&](uint64_t bytes) { return limits.memory && bytes > limits.memory->count; };
    meter.look();
    meter.polled.reached_pids |= limits.pids && meter.threads() >= *limits.pids;
    const uint64_t memory = is_over(meter.memory()) ? meter.exact_memory() : 0;
    // Between vfork and exec a child shows its parent's memory, so an excess must show twice.
    if (std::exchange(keeper.was_over_memory, is_over(memory)) && is_over(memory)) {
        meter.polled.memory_bytes = memory;
        kill_job(keeper, Breach::own_memory);
    } else if (limits.cpu_time && std::chrono::microseconds(meter.cpu_microseconds) > *limits.cpu_time) {
        kill_job(keeper, Breach::own_cpu_time);
    }
}

void Keepers::free_memory(const FreeMemory& request) {
    // What is dying already may be enough.
    if (!keeperless_.empty() || any_of(keepers_, [](const auto& entry) { return entry.second.is_killed; }))
        return;
    Keeper* largest = nullptr;
    uint64_t total = 0;
    for (auto& [job, keeper] : keepers_) {
        keeper.meter.look();
        total += keeper.meter.memory();
        if (largest == nullptr || keeper.meter.memory() > largest->meter.memory()) largest = &keeper;
    }
    if (largest != nullptr && total >= request.held_bytes / 2) kill_job(*largest, Breach::shared_memory);
}

void Keepers::kill_job(Keeper& keeper, Breach breach) {
    keeper.is_killed = true;
    keeper.meter.polled.breach = breach;
    kill(keeper.pid, SIGKILL);
}

}  // namespace agentbox
