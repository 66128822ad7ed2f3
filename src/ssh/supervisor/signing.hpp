#pragma once

#include "plan/plan.hpp"
#include "ssh/supervisor/keyring.hpp"

namespace agentbox::ssh {

/// Finds the key that the caller's git signs with, and gives git inside its settings. Throws if there is none
/// that an ssh agent can use.
Identity provide_signing(const HostTools& tools, Keyring& keyring, PlanAdditions& additions);

}  // namespace agentbox::ssh
