#pragma once

#include "host/host.hpp"

namespace agentbox {

/// A git configuration that holds the caller's name and e-mail address for `project`, and nothing else
/// of theirs.
std::string git_identity(const Host& host, const Path& project);

/// Where a linked worktree or a submodule keeps its history.
struct LinkedGitFolder {
    Path common;          ///< the folder to show
    Path own;             ///< the one that the project's .git file names, at or below `common`
    std::string written;  ///< that name as it stands in the file
};

/// Anyone can write a .git file, so it counts only if the folder that it names points back at `project`.
std::optional<LinkedGitFolder> find_linked_git_folder(const Host& host, const Path& project);

/// The paths, existing or not, through which a write to `git_folder` could make the host's git run a
/// program. `project` is its working tree.
std::vector<Path> git_control_paths(const Host& host, const Path& git_folder, const Path& project);

}  // namespace agentbox
