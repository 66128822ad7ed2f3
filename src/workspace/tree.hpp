#pragma once

#include <vector>

#include "host/host.hpp"
#include "workspace/change.hpp"

namespace agentbox {

/// A Node as it is on a disk now.
struct Entry : Node {
    Owner owner;
    ino_t inode = 0;
    dev_t filesystem = 0;
    nlink_t link_count = 0;
    FileTime status_changed;      ///< the one time that no program can set
    bool is_unreachable = false;  ///< a folder above it is closed to us, so it only seems absent
};

FileTime file_time(const timespec& time);

/// Past this, a path is left out. It bounds every recursion, and leaves room for a name within PATH_MAX.
bool is_too_deep(std::string_view path);

/// Reads an untrusted tree by relative paths. It follows no symlink, in any component.
class Tree {
public:
    enum class Modes {
        respect,
        /// For the sandbox's scratch space, where the command may have closed our own files to us.
        override
    };

    /// Borrows `top`, an open folder.
    explicit Tree(int top, Modes modes = Modes::respect) : top_(top), modes_(modes) {}
    /// The same tree with `git_folder`, also borrowed, at ".git". A subfolder of a repository or a linked
    /// worktree has its git folder elsewhere, and this gives the changes to both one list.
    Tree with_git_folder(int git_folder) const;

    Entry inspect(const std::string& path) const;
    /// A folder's names, sorted; nothing if it is closed to us.
    std::optional<std::vector<std::string>> list(const std::string& path) const;
    /// Empty, with errno set, unless it is a regular file that we may read.
    Fd open_file(const std::string& path) const;
    /// Empty, with errno set, on failure.
    Fd open(const std::string& path, int flags) const;
    /// A short extended attribute of a file or folder, if it has that one.
    std::optional<std::string> attribute(const std::string& path, const char* name) const;

private:
    Fd open_overriding_modes(const std::string& path, int flags) const;

    int top_;
    int git_folder_ = -1;
    Modes modes_;
};

}  // namespace agentbox
