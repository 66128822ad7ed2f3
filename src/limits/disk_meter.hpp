#pragma once

#include "core/base/path.hpp"

namespace agentbox {

struct DiskUse {
    uint64_t bytes = 0;
    uint64_t inodes = 0;
    bool is_full = false;
};

/// From the tmpfs that `descriptor` lies on, which enforces its own limits.
DiskUse measure_tmpfs(int descriptor);
/// By walking. It counts as full at `most_inodes`, or when too deep to walk.
DiskUse measure_folder(const Path& folder, uint64_t most_inodes);

}  // namespace agentbox
