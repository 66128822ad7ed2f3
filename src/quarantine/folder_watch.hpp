#pragma once

#include <map>

#include "host/host.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Reports the entries that are created, written or moved in host folders, by inotify. The user's allowance
/// of watches is small and events can be lost, so it only brings forward a search that a timer starts anyway.
class FolderWatch {
public:
    /// The first few thousand of `folders`, and new folders in them.
    FolderWatch(const FileView& files, const std::vector<Path>& folders);
    FolderWatch(const FolderWatch&) = delete;
    ~FolderWatch();

    void watch(Poller& poller, const std::function<void(const std::vector<Path>&)>& on_change);

private:
    bool add(const Path& folder);
    void note(const Path& path, bool is_folder, std::vector<Path>& changed);
    std::vector<Path> read_events();

    const FileView& files_;
    Fd events_;
    std::map<int, Path> folders_;
    Clock::time_point next_read_;
};

/// Keeps the searches that events start to a fifth of the time, after a first burst.
class SearchBudget {
public:
    Clock::time_point earliest() const { return earliest_; }
    void spend(Clock::duration time) {
        constexpr auto burst = std::chrono::milliseconds(500);
        earliest_ = std::max(earliest_, Clock::now() - burst) + 5 * time;
    }

private:
    Clock::time_point earliest_;
};

}  // namespace agentbox
