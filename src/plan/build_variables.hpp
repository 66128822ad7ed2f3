#pragma once

#include "plan/draft.hpp"

namespace agentbox {

/// Passes on the caller's variables that choose how a project is built and run. Once the mounts are settled.
void pass_build_variables(Draft& draft);

}  // namespace agentbox
