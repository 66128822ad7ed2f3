#pragma once

#include <set>

#include "core/base/path.hpp"

namespace agentbox {

/// Copies the contents of one folder into another, with modes, times and symlinks, following none.
/// Sockets, pipes, devices and what cannot be read are left out. `source` is the folder's name on the host;
/// the paths in `masked` are made empty.
void copy_tree(int from, int to, const Path& source, const std::set<Path>& masked);

}  // namespace agentbox
