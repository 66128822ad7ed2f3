#pragma once

// A shell that a person types into is no batch job.

#include "core/protocol.hpp"
#include "supervisor/supervisor.hpp"

namespace agentbox {

/// Whether this starts a shell that reads its commands from a terminal. Its streams must be filled in.
bool is_interactive_shell(const protocol::Spawn& spawn);

/// `limits` without the timeout and the output limit that only a built-in profile has set.
Limits limits_for_shell(Limits limits, const Policy& policy);
/// Makes the prompt say that this is a sandbox, unless the caller has chosen one.
void mark_prompt(protocol::Spawn& spawn, const Plan& plan);
/// Has the workspace's changes kept, where there can be any and the caller has not chosen their fate.
void keep_shells_changes(const Supervisor& supervisor, const Policy& policy);

}  // namespace agentbox
