#pragma once

#include "image/entry.hpp"

namespace agentbox::image {

// Each of these leaves the parsing to a confined process, and only passes bytes on.

/// Undoes gzip, zstd, xz and bzip2, and passes anything else through.
Chunks decompressed(Chunks source);
/// The member data.tar of a .deb package, which may still be compressed.
Chunks data_of_package(Chunks source);
/// Passes each member of an uncompressed tar archive to `sink`, and reads `source` to its end.
/// Returns whether it had the closing blocks. One that was cut between two members looks whole otherwise.
bool read_tar(const Chunks& source, const EntrySink& sink);

}  // namespace agentbox::image
