#include "gate/confined/forward.hpp"

#include "gate/confined/inside.hpp"

namespace agentbox::gate {

Task<> forward_to_socket(Context& gate, Session& session, Socket& client, const Path& path) {
    gate.enforce(gate.budget.admit_request(path.str(), Clock::now()));
    // A unix socket with a full backlog cannot be waited for.
    for (const auto deadline = Clock::now() + std::chrono::seconds(10);;) {
        Fd connection;
        const Reply reply =
            co_await gate.supervisor.ask(Request::Kind::connect_socket, path.str(), &connection);
        if (connection) {
            Socket server(session, std::move(connection));
            server.meter(gate.budget, gate.supervisor, path.str());
            server.count();
            co_return co_await relay(session, gate.pipes, client, server);
        }
        if (reply.error != EAGAIN || Clock::now() >= deadline)
            throw Failure(Status::bad_gateway, SystemError("connect to", reply.error, path.str()).what());
        co_await session.loop.sleep(Budget::pause);
    }
}

Task<> forward_inside(Context& gate, Session& session, Socket& client, uint16_t port) {
    client.meter(gate.budget, gate.supervisor, fmt::format("published port {}", port));
    client.count();
    const SocketPtr server = co_await connect_inside(gate, session, port);
    if (server) co_await relay(session, gate.pipes, client, *server);
}

}  // namespace agentbox::gate
