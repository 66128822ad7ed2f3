#include "gate/shared/socket_address.hpp"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <bit>
#include <cstring>
#include <memory>

#include "core/base/error.hpp"

namespace agentbox::gate {

SocketAddress::SocketAddress(const IpAddress& address, uint16_t port) {
    if (address.is_v4()) {
        const sockaddr_in v4{AF_INET, htons(port), std::bit_cast<in_addr>(address.last_four())};
        std::memcpy(&storage_, &v4, size_ = sizeof v4);
    } else {
        const sockaddr_in6 v6{AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(address.bytes)};
        std::memcpy(&storage_, &v6, size_ = sizeof v6);
    }
}

std::optional<IpAddress> ip_address_of(const sockaddr* address) {
    if (address != nullptr && address->sa_family == AF_INET) {
        const in_addr v4 = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
        return IpAddress::from_v4(std::bit_cast<std::array<uint8_t, 4>>(v4));
    }
    if (address != nullptr && address->sa_family == AF_INET6)
        return std::bit_cast<IpAddress>(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
    return std::nullopt;
}

std::vector<IpAddress> own_addresses() {
    ifaddrs* first = nullptr;
    check(getifaddrs(&first), "list the host's addresses");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
    std::vector<IpAddress> addresses;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (const auto address = ip_address_of(entry->ifa_addr)) addresses.push_back(*address);
    }
    return addresses;
}

std::vector<IpAddress> loopback_addresses() {
    return {IpAddress::from_v4({127, 0, 0, 1}), std::bit_cast<IpAddress>(in6addr_loopback)};
}

bool listen_at(int socket, const SocketAddress& address) {
    const int on = 1;
    return setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           bind(socket, address.get(), address.size()) == 0 && listen(socket, SOMAXCONN) == 0;
}

}  // namespace agentbox::gate
