#pragma once

#include "host/host.hpp"

namespace agentbox {

struct Resolved {
    Path path;  ///< free of symlinks as far as it exists
    FileInfo info;
    std::vector<Path> links;  ///< the symlinks that led here

    std::optional<Path> closed_folder;  ///< where we had to stop, not knowing what lies below

    bool exists() const { return info.kind != FileKind::missing; }
    bool is_folder() const { return info.kind == FileKind::directory; }
};

/// Follows `text` from `base`, which holds no symlink, as the kernel would.
Resolved resolve(const FileView& files, std::string_view text, const Path& base = {});

/// The existing paths that `pattern` matches. "**" stands for any number of folders and follows no symlink.
/// A closed folder on the way matches, since we cannot tell what it holds.
std::vector<Path> expand_glob(const FileView& files, const Path& pattern, const Path& literal_base);

}  // namespace agentbox
