#pragma once

// A command of a named sandbox or a pool does not descend from its caller, so what it would inherit is sent.

#include "core/protocol.hpp"

namespace agentbox {

protocol::ProcessSettings own_process_settings();

/// In the command's process, before the sandbox's own limits are applied. It has no more rights than the
/// command, so where the kernel refuses a higher limit or priority, the lower one stays.
void adopt_process_settings(const protocol::ProcessSettings& settings);

}  // namespace agentbox
