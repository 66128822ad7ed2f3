#include "gate/confined/inside.hpp"

namespace agentbox::gate {

Task<SocketPtr> connect_inside(Context& gate, Session& session, uint16_t port) {
    const std::vector<IpAddress> addresses = loopback_addresses();
    for (const IpAddress& each : addresses) {
        const SocketAddress address(each, port);
        Fd descriptor = co_await gate.supervisor.socket_inside(address.family());
        if (!descriptor) continue;
        set_nonblocking(descriptor.get());
        auto server = std::make_unique<Socket>(session, std::move(descriptor));
        const int error = co_await server->connect(address);
        if (error == 0) co_return server;
    }
    co_return nullptr;
}

}  // namespace agentbox::gate
