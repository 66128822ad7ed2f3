#pragma once

// A root other than the host's: --rootfs and --image.
//
// The folder is never mounted at "/", where it would need mount points and its symlinks would be in the way
// of ours. The root stays our own tmpfs, and each entry of the folder that is not in the way is bound into
// it. A folder that is, such as /etc, is made anew and filled in the same manner.

#include "plan/plan.hpp"

namespace agentbox {

/// A folder's files with that folder as "/". No symlink that `resolve` follows through it leads out.
class FilesInRoot final : public FileView {
public:
    FilesInRoot(const FileView& files, Path root) : files_(files), root_(std::move(root)) {}

    Path on_host(const Path& path) const { return path.rebased(Path(), root_); }

    FileInfo info(const Path& path) const override { return files_.info(on_host(path)); }
    std::string link_target(const Path& path) const override { return files_.link_target(on_host(path)); }
    std::vector<DirEntry> list(const Path& folder) const override { return files_.list(on_host(folder)); }
    bool is_closed(const Path& folder) const override { return files_.is_closed(on_host(folder)); }
    std::optional<std::string> read(const Path& path) const override { return files_.read(on_host(path)); }

private:
    const FileView& files_;
    Path root_;
};

}  // namespace agentbox
