#pragma once

#include "image/entry.hpp"

namespace agentbox::image {

/// Undoes gzip, zstd, xz and bzip2, and passes anything else through.
Chunks decompressed(Chunks source);
/// Passes each member of an uncompressed tar archive to `sink`, and reads `source` to its end.
/// Returns whether it had the closing blocks. One that was cut between two members looks whole otherwise.
bool read_tar(const Chunks& source, const EntrySink& sink);

}  // namespace agentbox::image
