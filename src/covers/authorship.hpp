#pragma once

#include <deque>
#include <set>

#include "host/host.hpp"

namespace agentbox {

/// The kernel does not tell an ordinary user who made a file. But it counts the bytes that each process
/// writes, and a sandbox that has written fewer than a new file holds did not write that file.
/// A busy command defeats this, so it prevents accidents and is no boundary.
class Authorship {
public:
    /// Just before a command starts. It must be the only one for as long as this is asked.
    Authorship();

    /// Ends one stretch of time and begins the next. False, and does neither, while processes come and go.
    bool take_sample();
    /// Whether `file`, which was missing or empty before the last stretch and had `size` by its end, was
    /// filled by someone else than the sandbox.
    bool is_hosts(const Path& file, uint64_t size) const;

private:
    struct Sample {
        FileTime time;
        std::optional<uint64_t> bytes;  ///< empty if a process may have gone with its count
        std::set<pid_t> roots;          ///< the processes whose parent is init or a reaper
    };
    static Sample count();

    std::deque<Sample> samples_;  ///< the latest first
    std::set<pid_t> background_;
};

}  // namespace agentbox
