#pragma once

#include "backends/guest/endpoint.hpp"
#include "backends/guest/multiplexer.hpp"

namespace agentbox::guest {

/// The guest's half of its network, which is loopback alone. See HostPorts.
class GuestPorts {
public:
    GuestPorts(Link& link, Multiplexer& streams) : link_(link), streams_(streams) {}

    /// For `listen`, `unlisten`, `connect` and `datagram`. False for any other frame.
    bool handle(const Frame& frame);
    void watch(Poller& poller);

private:
    struct Sender {
        sockaddr_in6 address{};
        socklen_t size = sizeof address;
    };

    void pass_connection(const Endpoint& door, int listener);
    void pass_question(const Endpoint& door, int socket);
    void pass_answer(const Frame& frame);

    Link& link_;
    Multiplexer& streams_;
    std::map<Endpoint, Fd> doors_;
    std::array<Sender, most_flows> senders_;
    uint32_t next_flow_ = 0;
    std::optional<Clock::time_point> accept_again_at_;
};

}  // namespace agentbox::guest
