#pragma once

#include <atomic>
#include <vector>

#include "policy/net_address.hpp"

namespace agentbox::gate {

struct LookupResult {
    std::vector<IpAddress> addresses;  ///< IPv4 first
    std::string error;
};

/// Asks /etc/hosts and then DNS for exactly this name, with no search domain. Blocks for a few seconds
/// at most, or until `abandon` is set. With no `servers`, those of /etc/resolv.conf are asked.
LookupResult look_up(const HostName& name, const std::vector<Endpoint>& servers,
                     const std::atomic<bool>& abandon);

}  // namespace agentbox::gate
