#pragma once

#include <linux/seccomp.h>

#include "isolation/folder_rebuild.hpp"

namespace agentbox {

/// The folders on an overlay that a waiting rename would move: none, its source, or both sides of an
/// exchange. A lie or a race here can only change which of the command's own folders is rebuilt.
std::vector<FolderRebuild> rebuilds_for(const seccomp_notif& rename);

}  // namespace agentbox
