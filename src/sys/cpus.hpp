#pragma once

#include <sched.h>

#include <optional>

namespace agentbox {

/// The CPUs that this thread may run on. Empty where there is only one, and so nothing to choose.
inline std::optional<cpu_set_t> our_several_cpus() {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0 || CPU_COUNT(&cpus) < 2) return std::nullopt;
    return cpus;
}

/// The scheduler tends to queue a new task behind its parent, for longer than our whole start takes. This
/// moves it, and leaves its affinity as it was.
inline void move_to_another_cpu(pid_t task) {
    const int current = sched_getcpu();
    const auto allowed = our_several_cpus();
    if (current < 0 || !allowed) return;
    cpu_set_t others = *allowed;
    CPU_CLR(current, &others);
    sched_setaffinity(task, sizeof others, &others);
    sched_setaffinity(task, sizeof others, &*allowed);
}

}  // namespace agentbox
