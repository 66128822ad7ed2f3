#pragma once

#include "cli/arguments.hpp"

namespace agentbox {

/// `agentbox run` inside a sandbox: has the outer supervisor start it. `parsed` serves only for a refusal.
int run_nested(Arguments arguments, const ParsedArguments& parsed);

}  // namespace agentbox
