#pragma once

#include <deque>
#include <unordered_set>

#include "sys/event_loop.hpp"
#include "workspace/apply.hpp"
#include "workspace/compare.hpp"

namespace agentbox {

/// The host's version of each path that the sandbox has written, as the command found it.
///
/// An overlay keeps no such copy, and the host may edit the file before the run ends. So each is saved when
/// its name appears in the upper layer, provided that the host has not changed it since the command began.
/// Nothing announces a write to a `copy` workspace, so there the files are saved at the start.
class Originals {
public:
    /// Borrows both trees' folders, and `covered`.
    Originals(Tree upper, Tree host, const Excluded& covered, FileTime started);

    /// For a copy, in place of the three calls below. As far as there is room, the smallest first.
    void save_all(const Snapshot& snapshot);

    /// Notes some more of the names that the host has, by which its later deletions and swaps are known.
    /// A slice at a time, so that a short run does not pay for a large project. False once it is done.
    bool list_host();
    /// From now on, `descriptor` becomes readable when there is something to save.
    void listen();
    int descriptor() const { return events_.get(); }
    /// Saves what is new. It never throws for what either side does meanwhile.
    void catch_up();
    /// Another command begins, and sees the host's files as they are now.
    void begin_command();
    /// The sandbox's next edit of this path starts from `node`, which has been applied.
    void note_applied(const std::string& path, const Node& node, ContentSource& source);

    /// Puts what was saved in place of what the host has now.
    void correct(Changes& changes) const;

private:
    struct Original {
        Entry entry;
        bool is_known = false;
        std::shared_ptr<const std::string> bytes;
        bool was_lost = false;  ///< the host had deleted it, or swapped its folder, during the command
    };
    struct Folder {
        std::optional<FileTime> listed;
        std::map<std::string, Original> originals;  ///< by name
    };

    void list(const std::string& path, Folder& folder);
    Original save(const std::string& path);
    void hold_bytes(Original& original, const Content& content);
    void release(const Original& original);
    bool was_moved(std::string folder) const;
    bool was_swapped(std::string folder) const;
    bool is_untouched(const std::string& path, const Node& ours, const Original& original) const;

    Tree upper_;
    Tree host_;
    const Excluded& covered_;
    FileTime command_began_;
    Fd events_;
    std::map<std::string, Folder> folders_;  ///< those that both layers have
    struct HostNames {
        std::deque<std::string> unlisted{""};
        std::map<std::string, ino_t> folders;
        std::unordered_set<size_t> files;  ///< hashes of their paths
    } host_names_;
    uint64_t room_ = uint64_t{64} << 20;  ///< we hold the bytes outside the sandbox's limits
};

}  // namespace agentbox
