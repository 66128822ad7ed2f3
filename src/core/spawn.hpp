#pragma once

#include <functional>

#include "core/channel.hpp"

namespace agentbox {

/// Runs in the command's process, which shares init's memory until it executes. `terminal` may be negative.
using BeforeExec = std::function<void(int terminal)>;

/// In init or a reaper: starts the command in a process group of its own, and returns its id. If the program
/// cannot be executed, tells the supervisor and returns nothing. Throws if a step before that fails.
std::optional<pid_t> spawn_command(const Spec& spec, const Channel& supervisor,
                                   const protocol::Spawn& request, const std::vector<Fd>& passed,
                                   const BeforeExec& before_exec = {});

}  // namespace agentbox
