#pragma once

#include <map>

#include "host/host.hpp"

namespace agentbox::quarantine {

/// Linux does not say who wrote a file. But it counts each process's CPU time to the nanosecond, and a
/// sandbox that has used none has written nothing.
class Sleep {
public:
    /// Nothing unless `init` and every process below it are waiting now.
    static std::optional<Sleep> of(pid_t init);

    /// Whether it began before `time` and still lasts.
    bool has_lasted_through(FileTime time) const;

private:
    pid_t init_ = -1;
    FileTime since_;
    std::map<pid_t, std::chrono::nanoseconds> cpu_times_;
};

}  // namespace agentbox::quarantine
