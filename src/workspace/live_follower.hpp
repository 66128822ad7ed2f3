#pragma once

#include "workspace/live_overlay.hpp"

namespace agentbox {

/// What the sandbox's processes have open, run or stand in, below one overlay.
struct InUse {
    std::set<std::string> paths;  ///< with the folders above them
    std::set<std::string> written;
};

/// Keeps one overlay showing the host's version of whatever the sandbox has not changed.
///
/// Dropping the kernel's unused names does most of that. Two things are left. The upper layer holds copies
/// that are no change: a file that was only touched, or has been applied. Each stays, with its times, until
/// the host changes the original. And the kernel keeps the names that are in use.
class OverlayFollower {
public:
    /// `index` is where the repository's index would be in this overlay, if anywhere.
    OverlayFollower(LiveOverlay overlay, std::optional<std::string> index);

    /// Notes which of the entries written since the last call are the same as the host's.
    void note_copies();
    /// The same for all entries. Deletions that the host has by now are dropped.
    void note_applied(const InUse& in_use);
    /// The host's file holds the version that was `written` then, and more. Ours goes unless it is a later
    /// one.
    void note_merged(const std::string& path, FileTime written);
    /// The kernel's unused names must be dropped before this, and after. Gives the folders that cannot follow
    /// while they are in use.
    std::vector<std::string> catch_up(const InUse& in_use);

private:
    struct Copy {
        Entry upper;
        Entry host;
        size_t digest = 0;  ///< of the upper file, since a write through a mapping need not move its times
    };

    void note_copies_in(const std::string& folder, const InUse* after_apply);
    bool is_copy(const std::string& path, const Entry& ours, const Entry& theirs) const;
    bool is_refreshed_index(const std::string& path, const Fd& original) const;
    bool hides_anything(const std::string& folder) const;
    void drop_outdated_copies(const InUse& in_use);
    bool renew_folder(const std::string& folder) const;
    void renew_file(const std::string& path, const Entry& theirs) const;

    LiveOverlay overlay_;
    std::optional<std::string> index_;
    Fd index_at_start_;  ///< the host's, as the last command found it
    std::map<std::string, Copy> copies_;
    std::map<std::string, FileTime> renewed_;  ///< by path in use: the host's last change that was dealt with
    FileTime noted_until_;
    size_t looks_ = 0;
};

}  // namespace agentbox
