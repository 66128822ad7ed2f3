#pragma once

// How files get into a project's cache. No call follows a symlink, and none writes to a file that exists,
// since that may be the user's own under another name. All throw a SystemError.

#include <cstdint>
#include <string>

#include "workspace/tree.hpp"

namespace agentbox::packages {

/// Throws unless the disk of `folder` can take `bytes` and keep some room, since a cache can be done without.
void require_room(int folder, uint64_t bytes);
/// Opens it, and first makes it if it is missing.
Fd make_folder(int parent, const std::string& name);
/// Of `source`, which is open for reading, with its time and whether it can be executed.
void copy_file(int source, int folder, const std::string& name);
/// Gives `to` a hard link to each file at or below `name` in `from` that it lacks. A file that cannot be
/// linked, as on another filesystem, is copied. Copies and new folders are taken from `bytes_left`.
void link_tree(int from, const std::string& name, int to, uint64_t& bytes_left);

/// What a tree takes on a disk, with a block for each entry.
uint64_t size_of(const Tree& tree, const std::string& path);
/// Changes `folder` as an overlay's upper layer says, from `path` down. Gives the bytes that this has freed.
uint64_t apply_layer(const Tree& upper, const std::string& path, int folder);

}  // namespace agentbox::packages
