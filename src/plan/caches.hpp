#pragma once

#include "plan/project.hpp"

namespace agentbox::ecosystems {

/// Shows the dependency caches of the ecosystems that the project uses. For plan_toolchains.
void plan_caches(Draft& draft, Project& project);

}  // namespace agentbox::ecosystems
