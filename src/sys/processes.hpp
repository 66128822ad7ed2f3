#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace agentbox {

// Read from /proc, so each answer is a moment's and may miss a process that is just being born.

struct ProcessEntry {
    pid_t pid;
    pid_t parent;
    std::vector<pid_t> threads;
};

/// Everything below `ancestor`, zombies included, each parent before its children.
std::vector<ProcessEntry> descendants_of(pid_t ancestor);
std::vector<pid_t> children_of_thread(pid_t pid, pid_t thread);

/// /proc/PID/NAME, or nothing if the process is gone.
std::string read_process_file(pid_t pid, std::string_view name);

struct ProcessStat {
    char state;
    pid_t parent;
    pid_t group;

    uint64_t reaped_ticks;  ///< of the children that it has waited for
};
std::optional<ProcessStat> stat_of(pid_t pid);

/// The threads in this pid namespace, other than our own.
uint64_t count_other_threads();

}  // namespace agentbox
