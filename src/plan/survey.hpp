#pragma once

#include "host/host.hpp"

namespace agentbox {

/// What a walk through a project finds. It follows no symlink, and enters no git folder. The folders of
/// dependencies and build products are left to `survey_products`.
struct Survey {
    std::vector<Path> folders;  ///< those that were searched, the nearest first
    std::vector<Path> secrets;  ///< the entries whose names say that they may hold one
    std::vector<Path> notable;  ///< the entries that the host may execute, or that mark a repository
    std::vector<Path> closed;   ///< folders that could not be searched, though a chmod would open them
    std::vector<Path> skipped;  ///< the folders of dependencies and build products
    std::vector<Path> sockets;
    std::vector<std::vector<Path>> hard_links;  ///< each group names one file
    /// A cache for the next walk, where the old one is out of date: its path, and what to write there.
    std::optional<std::pair<Path, std::string>> cache;
};

bool is_dependency_folder(std::string_view name);
/// A text that every later change to the file or folder alters. Empty if the last change is too recent.
std::string change_stamp(const FileInfo& info);

enum class Depth { top_only, whole_tree };

/// Lists only the folders that have changed since the cache was made. Every change to a folder's entries
/// moves its ctime, which no program can set, so a stale cache costs time and hides nothing.
/// Throws if there are too many folders.
Survey survey(const Host& host, const FileView& files, const Path& top, Depth depth);

}  // namespace agentbox
