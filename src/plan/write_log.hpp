#pragma once

// When sandboxes could write to a host folder. A file whose ctime falls in such a time may be a sandbox's
// work, however that run ended, so nothing more is shown on its word.
//
// Each folder has a log of lines, named after its inode so that it survives a rename:
//
//   agentbox writes 1
//   open NANOSECONDS     a run began
//   close NANOSECONDS    no run is left

#include "host/host.hpp"

namespace agentbox::write_log {

constexpr std::string_view header = "agentbox writes 1\n";

Path path_for(const Host& host, const FileInfo& folder);
std::string line(bool is_open, FileTime time);

/// Whether a sandbox could write to `folder`, or to one above it, at that time.
bool was_open(const Host& host, const Path& folder, FileTime time);
/// Whether a sandbox may have made or changed `file`.
bool may_be_planted(const Host& host, const Path& file);

}  // namespace agentbox::write_log
