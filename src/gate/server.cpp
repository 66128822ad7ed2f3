#include "gate/server.hpp"

#include "gate/forward.hpp"
#include "gate/proxy_door.hpp"
#include "gate/tunnel.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {

using namespace std::chrono_literals;

namespace {

/// A client that gave up looks like one that half-closed and still waits, so it is cut only to make room.
bool cut_an_abandoned(std::list<Session>& sessions) {
    for (Session& session : sessions) {
        if (Clock::now() - session.last_active() < 500ms || !session.client_has_left()) continue;
        session.cut();
        return true;
    }
    return false;
}

}  // namespace

void Server::add_door(const Door& door, Fd listener) {
    fixed_doors_.push_back(start_listening(door, std::move(listener)));
}

Server::Listening Server::start_listening(const Door& door, Fd listener) {
    set_nonblocking(listener.get());
    auto listening = std::make_shared<Pollable>(loop_, std::move(listener));
    loop_.spawn(door.kind == Door::Kind::resolver ? answer_queries(listening) : accept_at(door, listening));
    return listening;
}

void Server::run() {
    if (const auto idle = gate_.setup.policy.limits.idle) loop_.spawn(cut_idle_sessions(*idle));
    loop_.run_until_interrupted();
    gate_.doorman.close();
    // What the command wrote just before it ended may still be on its way.
    loop_.run_while([this] { return !sessions_.empty(); }, 500ms);

    is_closing_ = true;
    sweep_alarm_.wake_all();
    gate_.dialer.abandon();
    for (const Listening& door : fixed_doors_) door->close();
    for (const auto& [address, doors] : name_doors_) {
        for (const auto& [port, door] : doors) door->close();
    }
    for (Session& session : sessions_) session.cut();
    loop_.run_to_the_end();
}

void Server::give_consent(const Endpoint& target, Consent consent) {
    loop_.post([this, target, consent] { gate_.doorman.answer(target, consent); });
}

Task<> Server::accept_at(Door door, Listening listener) {
    const Limit<uint64_t> most = gate_.setup.policy.limits.connections;
    while (listener->get() >= 0) {
        Fd connection(accept4(listener->get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (!connection && errno == EAGAIN) {
            co_await listener->wait(Direction::read);
        } else if (!connection) {
            if (errno == EMFILE) gate_.setup.denials.warn("the gate is out of descriptors; raise ulimit -Hn");
            co_await loop_.sleep(Budget::pause);
        } else if (most && sessions_.size() >= *most && !cut_an_abandoned(sessions_)) {
            gate_.setup.denials.record(
                limit_reached("a further connection", "connections", to_text(*most), to_text(2 * *most)));
            co_await loop_.yield();
        } else {
            loop_.spawn(serve(door, sessions_.emplace(sessions_.end(), loop_, gate_.setup.judge),
                              std::move(connection)));
            co_await loop_.yield();
        }
    }
}

Task<> Server::serve(Door door, SessionPlace session, Fd connection) {
    try {
        co_await dispatch(door, *session, std::make_unique<Socket>(*session, std::move(connection)));
    } catch (const Failure& failure) {
        if (!is_closing_) gate_.report(failure);
    } catch (const std::exception& error) {
        gate_.setup.denials.warn(fmt::format("the gate dropped a connection: {}", error.what()));
    }
    sessions_.erase(session);
}

Task<> Server::dispatch(const Door& door, Session& session, SocketPtr client) {
    if (door.kind == Door::Kind::proxy) {
        co_await serve_proxy(gate_, session, std::move(client));
    } else if (door.kind == Door::Kind::unix_socket) {
        co_await forward_to_socket(gate_, session, *client, door.path);
    } else if (door.kind == Door::Kind::published) {
        co_await forward_inside(gate_, session, *client, *inside_, door.target.port);
    } else {
        Tunnel tunnel(gate_, session, door.target);
        co_await tunnel.open_and_carry(std::move(client));
    }
}

Task<> Server::answer_queries(Listening socket) {
    std::string packet(1024, '\0');
    while (socket->get() >= 0) {
        sockaddr_storage sender{};
        auto* from = reinterpret_cast<sockaddr*>(&sender);
        socklen_t from_size = sizeof sender;
        const ssize_t size = recvfrom(socket->get(), packet.data(), packet.size(), 0, from, &from_size);
        if (size < 0) {
            co_await socket->wait(Direction::read);
            continue;
        }
        if (const auto query = DnsQuery::parse(std::string_view(packet).substr(0, size))) {
            const std::string reply = answer(*query);
            sendto(socket->get(), reply.data(), reply.size(), 0, from, from_size);
        }
        co_await loop_.yield();
    }
}

std::string Server::answer(const DnsQuery& query) {
    Setup& setup = gate_.setup;
    const std::optional<HostName>& name = query.name();
    if (!name) setup.activity.see({Sighting::Kind::look_up, std::nullopt, true, query.text()});
    if (!name || name->address()) return query.no_such_name();
    if (name->str().ends_with(".localhost") || name->is_loopback())  // RFC 6761
        return query.answer(query.wants_ipv4() ? std::optional(loopback_addresses().front()) : std::nullopt);

    // These get a door even where they are not allowed, so that a denial or a question can name the port.
    constexpr uint16_t ssh_port = 22;
    std::vector<uint16_t> likely_ports = setup.mentions.ports_of(*name);
    likely_ports.insert(likely_ports.end(), {https_port, http_port, ssh_port});
    const Objection refusal = setup.judge.judge_name(*name, likely_ports.front());
    setup.activity.see(
        {Sighting::Kind::look_up, Endpoint{*name, 0}, refusal && !query.is_incidental(), name->str()});
    if (refusal) {
        // A resolver gives up within seconds, so the question waits for the connection.
        const bool asks_later =
            (query.wants_ipv4() || query.is_incidental()) && any_of(likely_ports, [&](uint16_t port) {
                return gate_.doorman.would_ask_about({*name, port});
            });
        if (!asks_later && !query.is_incidental()) setup.denials.record(*refusal);
        if (!asks_later) return query.no_such_name();
        if (query.wants_ipv4()) setup.denials.defer(*refusal);
    }
    if (!query.wants_ipv4()) return query.answer(std::nullopt);
    return query.answer(open_doors_for(*name, likely_ports));
}

IpAddress Server::open_doors_for(const HostName& name, const std::vector<uint16_t>& likely_ports) {
    const MadeUpNames::Assignment assignment = gate_.names.assign(name);
    if (assignment.retired) {
        const std::string retired = assignment.retired->str();
        for (const auto& [port, door] : name_doors_[retired]) door->close();
        name_doors_.erase(retired);
    }
    std::vector<uint16_t> ports = gate_.setup.judge.ports_of(name);
    const size_t allowed_count = ports.size();
    ports.insert(ports.end(), likely_ports.begin(), likely_ports.end());
    auto& doors = name_doors_[assignment.address.str()];
    for (size_t i = 0; i < ports.size(); ++i) {
        if (doors.contains(ports[i])) continue;
        const Endpoint target{name, ports[i]};
        Fd listener = inside_->make_socket(AF_INET, SOCK_STREAM);
        if (listener && listen_at(listener.get(), SocketAddress(assignment.address, target.port))) {
            doors[target.port] = start_listening({Door::Kind::direct, target}, std::move(listener));
        } else if (i < allowed_count && errno == EADDRINUSE) {
            gate_.setup.denials.warn(
                fmt::format("{} is reachable only through the proxy, as the command listens on that port at "
                            "every address",
                            target.str()));
        }
    }
    return assignment.address;
}

Task<> Server::cut_idle_sessions(Duration idle) {
    while (!is_closing_) {
        co_await sweep_alarm_.wait_until(Clock::now() + std::clamp<Duration>(idle / 4, 10ms, 10s));
        for (Session& session : sessions_) {
            if (Clock::now() - session.last_active() >= idle) session.cut();
        }
    }
}

}  // namespace agentbox::gate
