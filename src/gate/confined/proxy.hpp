#pragma once

#include "gate/confined/context.hpp"

namespace agentbox::gate {

/// Serves a client of the proxy. HTTP and SOCKS5 share one port, and the first byte tells them apart.
Task<> serve_proxy(Context& gate, Session& session, SocketPtr client);

}  // namespace agentbox::gate
