#include "gate/confined/server.hpp"

#include <sys/epoll.h>

#include "gate/confined/forward.hpp"
#include "gate/confined/login/callback.hpp"
#include "gate/confined/proxy.hpp"
#include "gate/confined/tunnel.hpp"
#include "gate/shared/login_timing.hpp"
#include "policy/net_changes.hpp"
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

Server::Listening Server::start_listening(const ListenerRole& role, Fd listener) {
    set_nonblocking(listener.get());
    auto listening = std::make_shared<Pollable>(loop_, std::move(listener));
    loop_.spawn(role.kind == ListenerRole::Kind::resolver ? answer_queries(listening)
                                                          : accept_at(role, listening));
    return listening;
}

void Server::run() {
    loop_.spawn(follow_supervisor());
    loop_.spawn(keep_house());
    loop_.run_while([this] { return !is_closing_; });
    gate_.approvals.close();
    // What the command wrote just before it ended may still be on its way.
    loop_.settle_while([this] { return !sessions_.empty(); }, closing_time);
    const auto is_refreshing = [this] { return gate_.secrets.logins().turns_held > 0; };
    if (is_refreshing()) loop_.settle_while(is_refreshing, patience_with_last_refresh);
    gate_.supervisor.end_command();
    _exit(EXIT_SUCCESS);
}

Task<> Server::follow_supervisor() {
    try {
        // Through a set of its own, since Asio would make the channel non-blocking, and a send must wait.
        Pollable readable(loop_, Fd(check(epoll_create1(EPOLL_CLOEXEC), "wait for the supervisor")));
        epoll_event wanted{EPOLLIN};
        check(epoll_ctl(readable.get(), EPOLL_CTL_ADD, channel_.descriptor(), &wanted),
              "wait for the supervisor");
        for (;;) {
            while (auto received = channel_.receive())
                obey(std::get<ToGate>(received->message), received->descriptors);
            if (channel_.has_ended()) _exit(EXIT_SUCCESS);
            co_await readable.wait(Direction::read);
        }
    } catch (const std::exception& error) {
        gate_.supervisor.warn(fmt::format("the gate cannot go on: {}", error.what()));
    }
    _exit(EXIT_FAILURE);
}

void Server::obey(const ToGate& message, std::vector<Fd>& descriptors) {
    Fd descriptor = descriptors.empty() ? Fd() : std::move(descriptors.front());
    if (const auto* role = std::get_if<ListenerRole>(&message)) {
        if (!descriptor) throw SystemError("receive a listener", EMFILE);
        const Listening listener = start_listening(*role, std::move(descriptor));
        if (role->kind == ListenerRole::Kind::callback) callback_listeners_[role->target.port] = listener;
    } else if (const auto* closed = std::get_if<CloseCallback>(&message)) {
        if (const auto listener = callback_listeners_.extract(closed->port)) listener.mapped()->close();
    } else if (const auto* rules = std::get_if<Rules>(&message)) {
        adopt(*rules);
    } else if (const auto* secret = std::get_if<SecretValue>(&message)) {
        gate_.secrets.adopt(*secret);
    } else if (const auto* hints = std::get_if<PortHints>(&message)) {
        port_hints_ = *hints;
    } else if (const auto* approval = std::get_if<ApprovalReply>(&message)) {
        gate_.approvals.answer(approval->target, approval->decision);
    } else if (const auto* reply = std::get_if<Reply>(&message)) {
        gate_.supervisor.deliver(*reply, std::move(descriptor));
    } else if (std::get<Flush>(message).is_last) {
        is_closing_ = true;
    } else {
        gate_.supervisor.end_command();
        gate_.approvals.begin_command();
    }
}

void Server::adopt(const Rules& rules) {
    NetworkPolicy& policy = gate_.setup.policy;
    policy.mode = rules.mode;
    policy.allow = rules.allow;
    policy.deny = rules.deny;
    gate_.judge.reread_rules();
    const auto is_denied = [&](const Endpoint& each) {
        return rules.new_deny && must_cut(*rules.new_deny, each);
    };
    for (Session& session : sessions_) {
        if (any_of(session.reached, is_denied)) session.cut();
    }
    gate_.supervisor.send(RulesInForce{});
}

Task<> Server::keep_house() {
    for (const Limit<Duration> idle = gate_.setup.policy.limits.idle;;) {
        co_await loop_.sleep(50ms);
        gate_.supervisor.flush();
        const auto now = Clock::now();
        for (Session& session : sessions_) {
            if (idle && now - session.last_active() >= *idle) session.cut();
        }
    }
}

Task<> Server::accept_at(ListenerRole role, Listening listener) {
    const Limit<uint64_t> most = gate_.setup.policy.limits.connections;
    while (listener->get() >= 0) {
        Fd connection(accept4(listener->get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (!connection && errno == EAGAIN) {
            co_await listener->wait(Direction::read);
        } else if (!connection) {
            if (errno == EMFILE) gate_.supervisor.warn("the gate is out of descriptors; raise ulimit -Hn");
            co_await loop_.sleep(Budget::pause);
        } else if (most && sessions_.size() >= *most && !cut_an_abandoned(sessions_)) {
            gate_.supervisor.record(
                limit_reached("a further connection", "connections", to_text(*most), to_text(2 * *most)));
            co_await loop_.yield();
        } else {
            loop_.spawn(
                serve(role, sessions_.emplace(sessions_.end(), loop_, gate_.judge), std::move(connection)));
            co_await loop_.yield();
        }
    }
}

Task<> Server::serve(ListenerRole role, SessionPlace session, Fd connection) {
    try {
        co_await dispatch(role, *session, std::make_unique<Socket>(*session, std::move(connection)));
    } catch (const Failure& failure) {
        gate_.report(failure);
    } catch (const std::exception& error) {
        gate_.supervisor.warn(fmt::format("the gate dropped a connection: {}", error.what()));
    }
    sessions_.erase(session);
}

Task<> Server::dispatch(const ListenerRole& role, Session& session, SocketPtr client) {
    if (role.kind == ListenerRole::Kind::proxy) {
        co_await serve_proxy(gate_, session, std::move(client));
    } else if (role.kind == ListenerRole::Kind::unix_socket) {
        co_await forward_to_socket(gate_, session, *client, role.path);
    } else if (role.kind == ListenerRole::Kind::published) {
        co_await forward_inside(gate_, session, *client, role.target.port);
    } else if (role.kind == ListenerRole::Kind::callback) {
        co_await serve_callback(gate_, session, *client, role.target.port);
    } else {
        Tunnel tunnel(gate_, session, role.target);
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
            const std::string reply = co_await answer(*query);
            sendto(socket->get(), reply.data(), reply.size(), 0, from, from_size);
        }
        co_await loop_.yield();
    }
}

Task<std::string> Server::answer(const DnsQuery& query) {
    const std::optional<HostName>& name = query.name();
    if (!name) gate_.supervisor.see({Event::Kind::look_up, std::nullopt, true, query.text()});
    if (!name || name->address()) co_return query.no_such_name();
    if (name->str().ends_with(".localhost") || name->is_loopback())  // RFC 6761
        co_return query.answer(query.wants_ipv4() ? std::optional(loopback_addresses().front())
                                                  : std::nullopt);

    // These get a listener even where they are not allowed, so that a denial or a question can name the port.
    constexpr uint16_t ssh_port = 22;
    std::vector<uint16_t> likely_ports = port_hints_.ports_of(*name);
    likely_ports.insert(likely_ports.end(), {https_port, http_port, ssh_port});
    const Objection refusal = gate_.judge.judge_name(*name, likely_ports.front());
    gate_.supervisor.see(
        {Event::Kind::look_up, Endpoint{*name, 0}, refusal && !query.is_incidental(), name->str()});
    if (refusal) {
        // A resolver gives up within seconds, so the question waits for the connection.
        const bool asks_later =
            (query.wants_ipv4() || query.is_incidental()) && any_of(likely_ports, [&](uint16_t port) {
                return gate_.approvals.would_ask_about({*name, port});
            });
        if (!asks_later && !query.is_incidental()) gate_.supervisor.record(*refusal);
        if (!asks_later) co_return query.no_such_name();
        if (query.wants_ipv4()) gate_.supervisor.defer(*refusal);
    }
    if (!query.wants_ipv4()) co_return query.answer(std::nullopt);
    const IpAddress address = co_await listen_for(*name, likely_ports);
    co_return query.answer(address);
}

Task<IpAddress> Server::listen_for(const HostName& name, const std::vector<uint16_t>& likely_ports) {
    const SyntheticAddresses::Assignment assignment = gate_.names.assign(name);
    if (assignment.retired) {
        const std::string retired = assignment.retired->str();
        for (const auto& [port, listener] : name_listeners_[retired]) listener->close();
        name_listeners_.erase(retired);
    }
    std::vector<uint16_t> ports = gate_.judge.ports_of(name);
    const size_t allowed_count = ports.size();
    ports.insert(ports.end(), likely_ports.begin(), likely_ports.end());
    auto& listeners = name_listeners_[assignment.address.str()];
    for (size_t i = 0; i < ports.size(); ++i) {
        if (listeners.contains(ports[i])) continue;
        const Endpoint target{name, ports[i]};
        Fd listener = co_await gate_.supervisor.socket_inside(AF_INET);
        if (listener && listen_at(listener.get(), SocketAddress(assignment.address, target.port))) {
            listeners[target.port] =
                start_listening({ListenerRole::Kind::direct, target}, std::move(listener));
        } else if (listener && i < allowed_count && errno == EADDRINUSE) {
            gate_.supervisor.warn(
                fmt::format("{} is reachable only through the proxy, as the command listens on that port at "
                            "every address",
                            target.str()));
        }
    }
    co_return assignment.address;
}

}  // namespace agentbox::gate
