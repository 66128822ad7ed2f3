#pragma once

#include "host/host.hpp"
#include "policy/policy.hpp"

namespace agentbox {

/// The host folder behind HOME, for a policy that names one. It may not exist yet.
Path lasting_home(const Policy& policy, const Host& host);

}  // namespace agentbox
