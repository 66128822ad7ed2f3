#pragma once

#include <netinet/in.h>

#include <array>
#include <optional>

#include "backends/guest/frames.hpp"
#include "core/base/fd.hpp"

namespace agentbox::guest {

/// An address and port on loopback, as frames carry it.
struct Endpoint {
    std::array<uint8_t, sizeof(in6_addr)> address{};
    uint16_t port = 0;
    uint8_t family = AF_INET;
    uint8_t type = SOCK_STREAM;

    bool operator==(const Endpoint&) const = default;
    bool operator<(const Endpoint& other) const { return bytes_of(*this) < bytes_of(other); }
};

Endpoint loopback_endpoint(int family, uint16_t port);
/// Where `socket` is bound.
std::optional<Endpoint> endpoint_of(int socket);

// These two return a socket that does not block, or nothing.

Fd listen_at(const Endpoint& endpoint);
/// The connection may still be under way.
Fd dial(const Endpoint& endpoint);

/// So many connections at once may a guest hold. The rest wait in their listener's queue.
constexpr size_t most_streams = 384;
/// So many senders of datagrams can await an answer at once.
constexpr uint32_t most_flows = 64;

}  // namespace agentbox::guest
