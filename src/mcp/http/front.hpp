#pragma once

#include <string>
#include <vector>

namespace agentbox::mcp::http {

/// In a process that was started as the front: confines it, serves the port, and exits.
void run_if_front(const std::vector<std::string>& arguments);

}  // namespace agentbox::mcp::http
