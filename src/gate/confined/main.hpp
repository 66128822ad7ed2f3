#pragma once

#include <string>
#include <vector>

namespace agentbox::gate {

/// Becomes the gate, and never returns, if this process was started as one.
void run_if_gate(const std::vector<std::string>& arguments);

}  // namespace agentbox::gate
