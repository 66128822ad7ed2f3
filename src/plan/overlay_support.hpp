#pragma once

#include "plan/draft.hpp"

namespace agentbox {

/// Foresees whether a folder can be overlaid. To find out by trying would cost the workspace its overlay too,
/// or for root the unprivileged user that runs its sandbox.
class OverlaySupport {
public:
    explicit OverlaySupport(const Draft& draft);

    bool can_overlay(const Resolved& folder) const;
    /// Whether `Mount::act_as` will work there.
    bool can_idmap(const Path& folder) const;

private:
    struct HostMount {
        Path point;
        std::string type;
    };
    const HostMount* mount_of(const Path& path) const;
    bool has_submount(const Path& folder) const;

    const Draft& draft_;
    std::vector<HostMount> mounts_;
};

}  // namespace agentbox
