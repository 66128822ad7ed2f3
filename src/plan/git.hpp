#pragma once

// Where git keeps things on the host. All that is read here may be hostile.

#include "git/config.hpp"
#include "plan/plan.hpp"

namespace agentbox {

constexpr int deepest_git_include = 10;  // as in git

/// Follows symlinks, and is empty for a file that cannot be read.
git::Config read_git_config(const Host& host, const Path& file);
/// The caller's own configuration files, the weakest first. They need not exist.
std::vector<Path> global_git_configs(const Host& host);

/// Where the ".git" in `top` leads, be it a folder, a file or a symlink. Nobody has vouched for that.
std::optional<Repository> repository_at(const Host& host, const Path& top);
/// The working tree that a git folder says it belongs to, if it is a submodule's or a linked worktree's.
std::optional<Path> claimed_working_tree(const Host& host, const Path& git_folder);
/// Of the object ids in that repository, in hexadecimal.
size_t id_length_of(const Host& host, const Repository& repository);

/// A pattern for ignore and attributes files, and for "gitdir:", that matches this path.
std::string git_pattern_for(std::string_view path);

/// Git takes any folder with these entries for a repository, and obeys its configuration there.
bool looks_like_git_folder(const FileView& files, const Path& folder);
/// `git_folder`, and those of its submodules and linked worktrees. Throws if they are too many.
std::vector<Path> git_folders_in(const FileView& files, const Path& git_folder);
/// The configuration files of all these, existing or not.
std::vector<Path> git_config_files(const Host& host, const Path& git_folder);

/// The paths, existing or not, through which a write could make the host's git run a program.
struct GitControlPaths {
    std::vector<Path> configs;  ///< those that git itself writes
    std::vector<Path> hook_folders;
    std::vector<Path> others;

    std::vector<Path> all() const;
};
/// `project` is the working tree of `git_folder`.
GitControlPaths git_control_paths(const Host& host, const Path& git_folder, const Path& project);

}  // namespace agentbox
