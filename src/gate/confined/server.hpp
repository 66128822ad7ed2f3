#pragma once

#include <list>

#include "gate/confined/context.hpp"
#include "gate/confined/dns/query.hpp"

namespace agentbox::gate {

/// Accepts on every listener, keeps the connections within their limits, and does what the supervisor says.
class Server {
public:
    Server(Setup setup, Channel& channel) : channel_(channel), gate_(loop_, std::move(setup), channel) {}

    /// Serves until the supervisor ends it, and then exits.
    [[noreturn]] void run();

private:
    using Listening = std::shared_ptr<Pollable>;
    using SessionPlace = std::list<Session>::iterator;

    Task<> follow_supervisor();
    void obey(const ToGate& message, std::vector<Fd>& descriptors);
    void adopt(const Rules& rules);
    Task<> keep_house();
    Listening start_listening(const ListenerRole& role, Fd listener);
    Task<> accept_at(ListenerRole role, Listening listener);
    Task<> serve(ListenerRole role, SessionPlace session, Fd connection);
    Task<> dispatch(const ListenerRole& role, Session& session, SocketPtr client);
    Task<> answer_queries(Listening socket);
    Task<std::string> answer(const DnsQuery& query);
    Task<IpAddress> listen_for(const HostName& name, const std::vector<uint16_t>& likely_ports);

    Loop loop_;
    Channel& channel_;
    Context gate_;
    PortHints port_hints_;
    std::map<std::string, std::map<uint16_t, Listening>> name_listeners_;  ///< by synthetic address and port
    std::map<uint16_t, Listening> callback_listeners_;
    std::list<Session> sessions_;
    bool is_closing_ = false;
};

}  // namespace agentbox::gate
