#pragma once

#include <span>
#include <string_view>

namespace agentbox {

// Files that programs on the host run, or take commands from, without being asked to.

/// Names of such files and folders in a project folder. ".git" is not among them.
std::span<const std::string_view> host_executed_names();
bool is_host_executed_name(std::string_view name);
/// The same inside a git folder, and inside those of its submodules and worktrees.
std::span<const std::string_view> host_executed_git_names();
/// Whether an agent keeps git worktrees in that folder. Their files count as those of any project.
bool holds_worktrees(std::string_view parent, std::string_view name);
/// Whether an agent makes that file in its folder wherever it is missing, so that it is nobody's work.
bool is_made_at_each_start(std::string_view folder, std::string_view relative_path);

/// Whether `relative_path`, from the top of a project, is or lies within one of them, at any depth.
/// A ".git" itself counts, since as a file or symlink it can point git at any configuration.
bool is_host_executed(std::string_view relative_path);

}  // namespace agentbox
