#pragma once

#include <deque>
#include <set>

#include "host/host.hpp"

namespace agentbox {

/// The kernel does not tell an ordinary user who made a file. But it counts the bytes that each process
/// writes, and apart from those the pages that it dirties on disks. A sandbox whose counts cannot account for
/// a new file did not write it. A command can raise its counts at will, so this prevents accidents and is no
/// boundary.
class Authorship {
public:
    /// Just before a command starts. A guest's monitor writes for all its commands.
    Authorship(const FileView& files, bool has_guest);

    /// False if the counts cannot be read now.
    bool take_sample();
    /// Whether `file`, which had `size` before the last sample, was made by someone else than the sandbox.
    bool is_hosts(const Path& file, uint64_t size) const;

private:
    struct Sample {
        FileTime time;
        bool is_whole = false;  ///< no process may have gone with its counts
        uint64_t bytes = 0;     ///< to files, pipes, sockets and terminals
        uint64_t disk_bytes = 0;
        std::set<pid_t> roots;  ///< the processes whose parent is init or a reaper
    };
    static Sample count();
    bool has_twin(const Path& file, uint64_t size) const;

    const FileView& files_;
    std::deque<Sample> samples_;  ///< the latest first
    std::set<pid_t> background_;
    bool is_current_ = false;  ///< the last attempt at a sample worked
};

}  // namespace agentbox
