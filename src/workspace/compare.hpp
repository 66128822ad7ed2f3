#pragma once

#include <unordered_map>

#include "core/base/error.hpp"
#include "workspace/tree.hpp"

namespace agentbox {

/// Relative paths that are never listed, read or written, nor is anything below them: masks and mounts.
using Excluded = std::set<std::string>;

/// The host's tree as it was before being copied, without the files' bytes.
struct Snapshot {
    std::unordered_map<std::string, Entry> entries;
    std::set<std::string> closed;  ///< to whoever made the copy, which therefore lacks them
};
/// Whether its mode lets `reader` read a file, or list and enter a folder.
bool is_open_to(Owner reader, const Entry& entry);
/// `copier` is given where that is not the caller, but the user that runs root's sandbox.
Snapshot take_snapshot(const Tree& host, const Excluded& excluded, std::optional<Owner> copier);

/// The clock of file times, which lags the exact one by up to a tick.
FileTime coarse_now();

/// The present, such that every later change to a file is stamped later. Waits up to a clock tick.
FileTime mark_start_of_run();

struct EntryInTree {
    const Tree& tree;
    const std::string& path;
    const Entry& entry;
};
/// The same in kind, mode and content. Times prove nothing, since the command can set them.
bool is_same(const EntryInTree& sandbox, const EntryInTree& host);

/// Both sides of a path that was applied while the sandbox lived. Later changes count from here.
struct AppliedPath {
    Node sandbox;
    Entry host;
};
struct Applied {
    std::map<std::string, AppliedPath> paths;
    std::map<std::string, ino_t> folders;  ///< those that the apply wrote in, which may now seem moved
};

struct Comparison {
    enum class Layout {
        upper_layer,  ///< only what was touched, with whiteouts and opaque folders
        whole_tree,
    };

    const Tree& sandbox;
    Layout layout;
    const Tree* host;          ///< null for a workspace that began empty
    const Snapshot* snapshot;  ///< for a whole tree that was copied from `host`
    const Excluded& excluded;
    const Applied& applied;
    FileTime started;
    uint64_t most_changes;
};

struct Differences {
    Changes changes;
    bool is_complete = true;  ///< false if there are more than `most_changes`
};

/// What the command changed. For an upper layer, it reads of the host only what that layer names.
Differences compare(const Comparison& comparison);

}  // namespace agentbox
