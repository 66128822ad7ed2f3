#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>

#include "plan/guest.hpp"

namespace agentbox {

/// TCP ports in order, and then zeros.
using ListeningPorts = std::array<uint16_t, 32>;
/// Where a guest's lie in the file of its usage.
constexpr size_t guests_ports_offset = sizeof(GuestUsage);
constexpr std::chrono::milliseconds pause_between_port_looks{500};

/// Those of the network that a folder such as /proc/self/net describes.
ListeningPorts find_listening_ports(const std::string& folder);

}  // namespace agentbox
