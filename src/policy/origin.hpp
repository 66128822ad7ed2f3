#pragma once

#include <string>

namespace agentbox {

/// Where a setting came from.
struct Origin {
    std::string place;  ///< "FILE:LINE" or the flag
    /// The caller's folder, for a flag. Empty for a file, whose relative paths start at the workspace.
    std::string folder;

    /// Ties a relative path from a flag to the caller's folder. Throws for an empty path.
    std::string anchor(const std::string& path) const;
};

}  // namespace agentbox
