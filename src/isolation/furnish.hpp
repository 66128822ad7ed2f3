#pragma once

// Makes folders, files and symlinks below a descriptor, following no symlink on the way.

#include "isolation/protocol.hpp"
#include "plan/plan.hpp"

namespace agentbox {

/// Descriptors on their way to the supervisor.
using Offer = std::vector<std::pair<protocol::Role, Fd>>;

/// Opens `path` below `root`, creating it and its parents as needed. Empty on failure.
Fd make_folders(int root, const Path& path, mode_t mode = 0755);
/// The same for a file, or for whatever is already there. Not open for I/O.
Fd make_mount_point(int root, const Path& path, bool is_folder);
void make_file(int root, const Path& path, std::string_view content);
/// An optional link gives way to whatever has its place.
void make_symlink(int root, const Mount& link);

}  // namespace agentbox
