#pragma once

#include "host/host.hpp"
#include "policy/policy.hpp"

namespace agentbox::ssh {

/// Asks the caller's ssh for the settings of each granted host, and allows the connection that they lead to.
/// Throws at a host that the sandbox cannot reach that way.
void add_routes(Policy& policy, const Host& host);

/// The first value of a keyword; empty if there is none.
std::string setting_of(const SshGrant& grant, const std::string& keyword);

}  // namespace agentbox::ssh
