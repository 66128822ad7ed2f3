#pragma once

#include "gate/confined/context.hpp"

namespace agentbox::gate {

/// To a port of the sandbox's loopback; null if nothing listens there.
Task<SocketPtr> connect_inside(Context& gate, Session& session, uint16_t port);

}  // namespace agentbox::gate
