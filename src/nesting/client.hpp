#pragma once

#include <span>
#include <string>

namespace agentbox::nesting {

/// Whether we run in a sandbox whose supervisor starts nested ones.
bool is_offered();

/// Has `agentbox run ARGUMENTS` carried out beside us, with our streams, variables, folder and signals.
/// Returns its exit code, or throws if it is refused before it starts.
int ask_for_sibling(std::span<const std::string> arguments);

}  // namespace agentbox::nesting
