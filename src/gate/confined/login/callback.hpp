#pragma once

#include "gate/confined/context.hpp"

namespace agentbox::gate {

/// Carries one GET from the host's browser to a login's callback port inside, with a placeholder for the
/// authorization code. A command that had the real code could redeem it where the gate does not look.
Task<> serve_callback(Context& gate, Session& session, Socket& browser, uint16_t port);

}  // namespace agentbox::gate
