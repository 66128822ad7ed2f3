#pragma once

#include <sys/socket.h>

#include <vector>

#include "policy/net_address.hpp"

namespace agentbox::gate {

/// An address in the kernel's form.
class SocketAddress {
public:
    SocketAddress(const IpAddress& address, uint16_t port);

    int family() const { return storage_.ss_family; }
    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
    socklen_t size() const { return size_; }

private:
    sockaddr_storage storage_{};
    socklen_t size_;
};

std::optional<IpAddress> ip_address_of(const sockaddr* address);
/// The addresses of the host's interfaces. Throws.
std::vector<IpAddress> own_addresses();
/// 127.0.0.1, then ::1.
std::vector<IpAddress> loopback_addresses();
/// Binds and listens. On failure errno has the cause.
bool listen_at(int socket, const SocketAddress& address);

}  // namespace agentbox::gate
