#pragma once

// What `run --pool` may ask beyond a command's own settings.

#include "service/control/protocol.hpp"

namespace agentbox::service {

/// Throws unless the client is in the pool's workspace or names it, or the sandbox shows none.
void require_pools_workspace(const control::Exec& request, const WorkspacePlan& workspace, const Host& host);

/// Puts the request's settings into `policy`, and throws at one that conflicts with it or raises a limit.
/// Returns whether it lowered a limit that a standing sandbox was built with.
bool adopt_clients_terms(control::Exec request, Policy& policy);

}  // namespace agentbox::service
