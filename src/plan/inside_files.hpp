#pragma once

#include "plan/plan.hpp"

namespace agentbox {

enum class Use { read, write, execute };

/// What a plan puts at one path inside.
struct Place {
    Path path;                      ///< the same place, but not under the /workspace alias
    const Mount* mount = nullptr;   ///< the one that holds it
    const Mount* cover = nullptr;   ///< the mask, or else the protection, that lies over it
    std::optional<Path> host_path;  ///< the host's path that shows there, or would without the mask

    bool is_masked() const { return cover != nullptr && cover->kind == MountKind::mask; }
};

/// A sandbox's files as its command first finds them, worked out from the plan without building it.
/// What /proc and /dev/pts hold counts as missing. Both arguments must outlive it.
class InsideFiles final : public FileView {
public:
    InsideFiles(const Plan& plan, const FileView& host) : plan_(plan), host_(host) {}

    // The paths that these take are free of symlinks. The first four look at the plan alone.

    Place place_of(const Path& path) const;
    /// Whether the mounts and Landlock both allow this. The file's own permissions are another matter.
    bool allows(const Path& path, Use use, bool is_folder = false) const;
    /// The deepest Landlock rule that allows it.
    const PathRule* rule_for(const Path& path, Use use, bool is_folder = false) const;
    /// Each path inside that a mount gives to `host_path`, whether or not something covers it.
    std::vector<Path> places_of(const Path& host_path) const;

    FileInfo info(const Path& path) const override;
    std::string link_target(const Path& path) const override;
    /// Only what the host's folder contributes.
    std::vector<DirEntry> list(const Path& folder) const override;
    bool is_closed(const Path& /*folder*/) const override { return false; }
    std::optional<std::string> read(const Path& path) const override;
    std::optional<std::string> read_start(const Path& path) const override;

private:
    const Mount* symlink_at(const Path& path) const;

    const Plan& plan_;
    const FileView& host_;
};

}  // namespace agentbox
