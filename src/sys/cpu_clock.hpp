#pragma once

#include <sys/types.h>

#include <chrono>
#include <ctime>
#include <optional>

namespace agentbox {

/// What all the threads of a process have used, without its children. Nothing if it is gone.
inline std::optional<std::chrono::nanoseconds> cpu_time_of(pid_t pid) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0) return std::nullopt;
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace agentbox
