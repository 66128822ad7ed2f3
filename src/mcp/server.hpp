#pragma once

#include "host/host.hpp"
#include "policy/policy.hpp"

namespace agentbox {

/// Serves one sandbox on stdin and stdout until stdin ends, the client stops reading, or a signal comes.
/// Returns the exit code. Throws if the sandbox cannot be had.
int serve_mcp(Policy policy, const Host& host, const std::string& version);

}  // namespace agentbox
