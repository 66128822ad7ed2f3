#pragma once

#include "plan/project.hpp"

namespace agentbox::ecosystems {

struct PrivatePackages {
    std::vector<Path> hidden;
    /// Folders in which the name of a hidden file is its checksum. A mask would keep the name.
    std::vector<Path> unlisted;
    std::vector<Path> neighbours;  ///< the other files in those folders
    std::vector<Path> wanted;      ///< those that the project names, with no proof that it has had them
};

/// What the command must not see of the cache in `folder`. A project can name any package, so it gets a
/// private one only if it also knows the package's checksum.
PrivatePackages find_private_packages(const Draft& draft, Project& project, UserSettings& settings,
                                      const Cache& cache, const Path& folder);

}  // namespace agentbox::ecosystems
