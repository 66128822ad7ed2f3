#pragma once

// What skopeo needs of the caller's settings to pull one image. See containers-registries.conf(5).

#include <set>

#include "host/host.hpp"

namespace agentbox::image {

/// The name under which `credential-helpers` lists the files of containers-auth.json(5).
constexpr std::string_view auth_files_helper = "containers-auth.json";

struct RegistrySettings {
    std::set<std::string> hosts;       ///< the registry, and the mirrors that stand in for it
    std::vector<std::string> helpers;  ///< where logins come from, in order
    std::vector<Path> files;           ///< and folders. They hold no login, and nothing of other hosts'
};

RegistrySettings find_registry_settings(const Host& host, const std::string& reference);
/// Fills the new folder `home` with links to the caller's settings, and tells skopeo to run no helper.
void make_skopeos_home(const Host& host, const Path& home);

}  // namespace agentbox::image
