#pragma once

#include "lifecycle/result.hpp"
#include "sys/event_loop.hpp"
#include "workspace/change.hpp"

namespace agentbox {

/// A tmpfs keeps no record of having been full, and it can fill and empty between two looks. But it fills
/// only so fast, and a write that finds it full ends the file at a page's boundary. So this notes the gaps
/// between looks that were long enough, and suspects such a file that was written in one.
class DiskGaps {
public:
    /// Borrows `scratch`.
    explicit DiskGaps(int scratch) : scratch_(scratch) { look(); }

    void watch(Poller& poller) {
        poller.at(next_look_, [this] { look(); });
    }
    void look();
    /// A file among `changes` that a full disk may have cut short.
    std::optional<std::string> find_suspect(const Changes& changes, const Usage& usage) const;

private:
    int scratch_;
    FileTime began_ = std::chrono::system_clock::now();
    FileTime looked_ = began_;
    std::optional<uint64_t> room_;
    uint64_t least_room_ = UINT64_MAX;
    Clock::time_point next_look_;
    std::vector<std::pair<FileTime, FileTime>> gaps_;
};

}  // namespace agentbox
