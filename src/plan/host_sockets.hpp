#pragma once

#include "plan/draft.hpp"

namespace agentbox {

/// For a Landlock that cannot refuse them: masks the host's live unix sockets in the folders that are bound
/// inside, bar those granted by name. Comes after plan_covers.
void mask_host_sockets(Draft& draft);

}  // namespace agentbox
