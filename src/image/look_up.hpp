#pragma once

#include "plan/resolve.hpp"
#include "plan/root.hpp"

namespace agentbox::image {

/// `resolve`, for a name and symlinks that an archive chose. Throws if they take too many steps: forty long
/// links in a deep folder would cost seconds for each entry.
Resolved look_up(const FilesInRoot& files, std::string_view name);

}  // namespace agentbox::image
