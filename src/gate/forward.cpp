#include "gate/forward.hpp"

namespace agentbox::gate {

Task<> forward_to_socket(Context& gate, Session& session, Socket& client, const Path& path) {
    gate.enforce(gate.budget.admit_request(path.str(), Clock::now()));
    // By descriptor, because a sandbox that can write to the socket's folder could put a symlink there.
    const Fd file = open_without_symlinks(AT_FDCWD, path.str(), O_PATH);
    int error = errno;
    if (file) {
        Socket server(session, Fd(check(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                                        "make a socket")));
        server.meter(gate.budget, gate.setup.denials, path.str());
        const SocketAddress address(descriptor_path(file.get()));
        error = co_await server.connect(address);
        if (error == 0) server.count_in(gate.setup.activity);
        if (error == 0) co_return co_await relay(session, gate.pipes, client, server);
    }
    throw Failure(Status::bad_gateway, SystemError("connect to", error, path.str()).what());
}

Task<> forward_inside(Context& gate, Session& session, Socket& client, SocketSource& inside, uint16_t port) {
    client.meter(gate.budget, gate.setup.denials, fmt::format("published port {}", port));
    client.count_in(gate.setup.activity);
    const std::vector<IpAddress> addresses = loopback_addresses();
    for (const IpAddress& each : addresses) {
        const SocketAddress address(each, port);
        Fd descriptor = inside.make_socket(address.family(), SOCK_STREAM);
        if (!descriptor) continue;
        set_nonblocking(descriptor.get());
        Socket server(session, std::move(descriptor));
        const int error = co_await server.connect(address);
        if (error == 0) co_return co_await relay(session, gate.pipes, client, server);
    }
}

}  // namespace agentbox::gate
