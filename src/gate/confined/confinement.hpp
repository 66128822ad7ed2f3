#pragma once

namespace agentbox::gate {

/// Leaves this process IP sockets and the descriptors that it holds: no file, no program, no other process
/// and no capability. Throws.
void confine_gate(int landlock_abi);

}  // namespace agentbox::gate
