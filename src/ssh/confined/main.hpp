#pragma once

#include <string>
#include <vector>

namespace agentbox::ssh {

/// In a process that was started as the filter: confines it, serves the sandbox's agent socket, and exits.
void run_if_filter(const std::vector<std::string>& arguments);

}  // namespace agentbox::ssh
