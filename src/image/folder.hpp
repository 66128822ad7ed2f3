#pragma once

#include "core/base/path.hpp"
#include "image/entry.hpp"

namespace agentbox::image {

/// Passes all that is below `top` to `sink`, as an archive of it would. It follows no symlink, and takes a
/// mount point, such as a chroot's /proc, for an empty folder.
void read_folder(const Path& top, const EntrySink& sink);

}  // namespace agentbox::image
