#pragma once

// Files that the command gets in place of the host's. They are made before it starts, on scratch space.

#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// Creates `name` in `folder` with a mask's content, and the mode and time of `original`. Its access time is
/// zero, so that the supervisor can tell when it has been read. False, with errno set, on failure.
bool make_mask_file(int folder, const std::string& name, const Mount& mask, const struct stat& original);

/// Replaces the masked file in the overlay or copy below `root`, where it can then be renamed and removed
/// like any other. False if its folder cannot be written; the file must then be covered instead.
bool mask_in_place(int root, const Mount& mask);

/// Makes the names of each group one file in the overlay's upper layer. A group that the sandbox's user
/// cannot write is left as it is.
void join_hard_links(int root, const std::vector<std::vector<Path>>& groups);

}  // namespace agentbox
