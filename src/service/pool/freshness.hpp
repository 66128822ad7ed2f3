#pragma once

#include "plan/plan.hpp"
#include "sys/mount_watch.hpp"

namespace agentbox::service {

/// What a sandbox was built from, to tell later whether building it again would give the same.
///
/// A bound folder shows the host's changes by itself. So does an overlay, which is refreshed before each
/// command. What does not follow is the plan, with its masks of secret files; a mount or an allowed program
/// whose file the host has replaced; a filesystem mounted since; and a copy.
///
/// Each check gives the cause of staleness, or nothing.
class Freshness {
public:
    /// Comes before init touches any path, so that no change falls between the two.
    explicit Freshness(const Plan& plan);

    /// `now` is the plan as it would be made now.
    std::optional<std::string> check_mounts(const Plan& now);
    /// Walks every copied tree.
    std::optional<std::string> check_copies() const;

private:
    struct Source {
        Path path;
        std::string identity;
    };

    std::vector<Path> mount_points() const;

    std::string walls_;
    std::vector<Source> sources_;
    std::vector<Path> shown_folders_;
    std::vector<std::pair<Path, size_t>> copies_;
    MountWatch mount_watch_;
    std::vector<Path> mount_points_;
    bool have_mounts_differed_ = false;
};

}  // namespace agentbox::service
