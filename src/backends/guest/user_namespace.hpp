#pragma once

#include "host/host.hpp"

namespace agentbox::guest {

/// Moves into a new user namespace, in which we are `id` and hold every capability.
void enter_user_namespace(Owner id);

}  // namespace agentbox::guest
