#pragma once

#include "host/host.hpp"

namespace agentbox {

/// Starts another agentbox with the caller's environment, so that git reads untrusted objects in a sandbox.
/// Without an `input` it reads nothing, and what it says on stderr is dropped. -1 and errno if that fails.
pid_t start_own_run(const std::vector<std::string>& arguments, const Host& host, std::optional<int> input,
                    int output);

}  // namespace agentbox
