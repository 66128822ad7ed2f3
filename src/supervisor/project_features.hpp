#pragma once

#include "supervisor/feature.hpp"
#include "supervisor/watchdog.hpp"

namespace agentbox {

// The arguments outlive each feature.

/// Writes what later plans will read: the plan's records, and when each host folder was writable.
std::unique_ptr<Feature> make_records_feature(const Policy& policy, const Host& host);
/// Covers what the host replaces or adds during the run.
std::unique_ptr<Feature> make_covers_feature(const Policy& policy, const Host& host);
/// Tells when the command has read a masked file.
std::unique_ptr<Feature> make_masks_feature();
/// Where writes reach the host: holds back those that it would execute, and those to masked files.
std::unique_ptr<Feature> make_quarantine_feature(const Policy& policy, const Host& host,
                                                 const Watchdog::Context& context);

/// As the caller would type it: from the workspace, or else in full.
inline std::string name_in_workspace(const Path& path, const Plan& plan) {
    const Path& workspace = plan.workspace.host_path;
    return std::string(workspace.contains(path) && path != workspace ? path.below(workspace) : path.str());
}

}  // namespace agentbox
