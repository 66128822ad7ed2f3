#include "backends/guest/endpoint.hpp"

#include <cstring>

namespace agentbox::guest {
namespace {

union SocketAddress {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
};

/// Makes a socket, and calls bind or connect on it.
Fd socket_at(const Endpoint& endpoint, int (*call)(int, const sockaddr*, socklen_t)) {
    SocketAddress address{};
    const bool is_v4 = endpoint.family == AF_INET;
    if (is_v4) {
        address.v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
        std::memcpy(&address.v4.sin_addr, endpoint.address.data(), sizeof(in_addr));
    } else {
        address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
        std::memcpy(&address.v6.sin6_addr, endpoint.address.data(), sizeof(in6_addr));
    }
    Fd socket(::socket(endpoint.family, endpoint.type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (socket && call(socket.get(), &address.any, is_v4 ? sizeof address.v4 : sizeof address.v6) < 0 &&
        errno != EINPROGRESS) {
        socket.reset();
    }
    return socket;
}

}  // namespace

Endpoint loopback_endpoint(int family, uint16_t port) {
    Endpoint endpoint{.port = port, .family = static_cast<uint8_t>(family)};
    if (family == AF_INET) {
        endpoint.address = {127, 0, 0, 1};
    } else {
        endpoint.address.back() = 1;
    }
    return endpoint;
}

std::optional<Endpoint> endpoint_of(int socket) {
    SocketAddress address{};
    socklen_t address_size = sizeof address;
    int type = 0;
    socklen_t type_size = sizeof type;
    if (getsockname(socket, &address.any, &address_size) < 0 ||
        getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &type_size) < 0) {
        return std::nullopt;
    }
    Endpoint endpoint{.family = static_cast<uint8_t>(address.any.sa_family),
                      .type = static_cast<uint8_t>(type)};
    if (endpoint.family == AF_INET) {
        std::memcpy(endpoint.address.data(), &address.v4.sin_addr, sizeof(in_addr));
        endpoint.port = ntohs(address.v4.sin_port);
    } else {
        std::memcpy(endpoint.address.data(), &address.v6.sin6_addr, sizeof(in6_addr));
        endpoint.port = ntohs(address.v6.sin6_port);
    }
    return endpoint;
}

Fd listen_at(const Endpoint& endpoint) {
    Fd socket = socket_at(endpoint, bind);
    if (socket && endpoint.type == SOCK_STREAM && listen(socket.get(), SOMAXCONN) < 0) socket.reset();
    return socket;
}

Fd dial(const Endpoint& endpoint) {
    return socket_at(endpoint, connect);
}

}  // namespace agentbox::guest
