#pragma once

#include "plan/plan.hpp"
#include "stdio/streams.hpp"
#include "supervisor/head_start.hpp"

namespace agentbox {

/// A result with a new id, for a run that has not started.
Result new_result();

/// Runs one command in a fresh sandbox, and fills `result`. Throws if the command never ran.
void run_sandboxed(Policy policy, Host host, const std::vector<std::string>& command,
                   const StreamChoice& streams, Result& result, HeadStart head_start = {});

}  // namespace agentbox
