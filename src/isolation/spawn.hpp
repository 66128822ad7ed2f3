#pragma once

#include "isolation/confine.hpp"

namespace agentbox {

/// In init or a keeper: starts the command in a process group of its own, and returns its id. If the program
/// cannot be executed, tells the supervisor and returns nothing. Throws if a step before that fails.
std::optional<pid_t> spawn_command(const Plan& plan, const Filters& filters, const Channel& supervisor,
                                   const protocol::Spawn& request, const std::vector<Fd>& passed);

}  // namespace agentbox
