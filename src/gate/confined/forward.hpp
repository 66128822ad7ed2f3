#pragma once

// The listeners that lead to one fixed place, and look at nothing that passes.

#include "gate/confined/context.hpp"

namespace agentbox::gate {

/// From the sandbox to a unix socket of the host.
Task<> forward_to_socket(Context& gate, Session& session, Socket& client, const Path& path);
/// From the host to a port of the sandbox's loopback.
Task<> forward_inside(Context& gate, Session& session, Socket& client, uint16_t port);

}  // namespace agentbox::gate
