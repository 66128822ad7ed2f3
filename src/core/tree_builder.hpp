#pragma once

#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// Makes folders, files and symlinks below a descriptor, with their parents, following no symlink.
class TreeBuilder {
public:
    explicit TreeBuilder(int root) : root_(root) {}

    /// The folder that holds `path`, valid until the next call. Negative on failure.
    int parent_of(const Path& path);
    /// An empty folder or file, unless something is there already. Returns its parent.
    int make_place(const Path& path, bool is_folder, mode_t folder_mode = 0755);
    void make_file(const Path& path, std::string_view content, mode_t mode = 0444);
    /// An optional link gives way to whatever has its place.
    void make_symlink(const Mount& link);

private:
    int root_;
    // The plan is sorted, so neighbours share a parent, and no mount lands on it between them.
    Path last_parent_;
    Fd last_parent_folder_;
};

}  // namespace agentbox
