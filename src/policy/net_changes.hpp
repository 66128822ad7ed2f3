#pragma once

// What `agentbox net` does to the rules of a running sandbox, as pure functions.

#include "policy/network.hpp"

namespace agentbox {

/// Adds an allow rule, and takes back a deny rule that means the same. Throws if another deny rule would
/// leave it with no effect.
void allow_from_now(NetworkPolicy& policy, const NetworkRule& rule);
/// Adds a deny rule, and takes back an allow rule that means the same.
void deny_from_now(NetworkPolicy& policy, const NetworkRule& rule);

/// Whether a connection to `target` that is open already could carry what this deny rule forbids.
bool must_cut(const NetworkRule& deny, const Endpoint& target);

/// Throws.
uint16_t require_port(std::string_view text);
/// HOSTPORT[:PORT]. Throws.
PublishedPort parse_published_port(std::string_view text);

}  // namespace agentbox
