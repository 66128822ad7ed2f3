#pragma once

#include "core/protocol.hpp"
#include "lifecycle/result.hpp"
#include "plan/plan.hpp"

namespace agentbox::service {

/// In the supervisor: cuts the caller's settings down to those that `run` would pass on under this plan.
/// Where the sandbox was started with less than the caller has, says so in `result`.
void fit_to_sandbox(protocol::ProcessSettings& callers, const Plan& plan, Result& result);

}  // namespace agentbox::service
