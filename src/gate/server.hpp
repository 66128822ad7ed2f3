#pragma once

#include <list>

#include "gate/context.hpp"
#include "gate/dns.hpp"
#include "gate/socket_source.hpp"

namespace agentbox::gate {

/// Accepts at every door, and keeps the connections within their caps.
class Server {
public:
    /// `inside` may be null if nothing is allowed or published.
    Server(Setup& setup, SocketSource* inside) : gate_(setup), inside_(inside), sweep_alarm_(loop_) {}

    void add_door(const Door& door, Fd listener);
    /// Serves on the calling thread until some time after `stop`.
    void run();
    /// These two are safe from any thread.
    void stop() { loop_.interrupt(); }
    void give_consent(const Endpoint& target, Consent consent);

private:
    using Listening = std::shared_ptr<Pollable>;
    using SessionPlace = std::list<Session>::iterator;

    Listening start_listening(const Door& door, Fd listener);
    Task<> accept_at(Door door, Listening listener);
    Task<> serve(Door door, SessionPlace session, Fd connection);
    Task<> dispatch(const Door& door, Session& session, SocketPtr client);
    Task<> answer_queries(Listening socket);
    std::string answer(const DnsQuery& query);
    IpAddress open_doors_for(const HostName& name, const std::vector<uint16_t>& likely_ports);
    Task<> cut_idle_sessions(Duration idle);

    Loop loop_;
    Context gate_;
    SocketSource* inside_;
    Alarm sweep_alarm_;
    std::vector<Listening> fixed_doors_;
    std::map<std::string, std::map<uint16_t, Listening>> name_doors_;  ///< by made-up address and port
    std::list<Session> sessions_;
    bool is_closing_ = false;
};

}  // namespace agentbox::gate
