#pragma once

#include <deque>

#include "backends/guest/endpoint.hpp"
#include "backends/guest/multiplexer.hpp"

namespace agentbox::guest {

/// The bridge's half of a guest's network. The gate listens in the bridge's network namespace, as in any
/// sandbox. The guest listens at the same addresses, and we repeat each of its connections here.
class HostPorts {
public:
    HostPorts(Link& link, Multiplexer& streams, Fd socket_requests)
        : link_(link), streams_(streams), socket_requests_(std::move(socket_requests)) {}

    /// Has the guest listen where `listener` does. It can reach no other place.
    void announce(int listener);
    /// Leads the gate's connections to `port` into the guest. Needs the right to bind it.
    void publish(uint16_t port);

    /// For `connect` and `datagram`. False for any other frame.
    bool handle(const Frame& frame);
    void watch(Poller& poller);

private:
    struct Flow {
        Endpoint door;
        Fd socket;
    };

    bool is_door(const Endpoint& endpoint) const;
    void lend_socket();
    void settle_lent_sockets();
    void pass_question(const Frame& frame);
    void pass_answer(uint32_t id);
    void pass_connection(const Endpoint& endpoint, int listener);

    Link& link_;
    Multiplexer& streams_;
    Fd socket_requests_;
    std::vector<Endpoint> first_doors_;
    std::deque<Endpoint> name_doors_;
    std::deque<Fd> lent_;  ///< sockets that the gate has yet to bind or connect
    std::vector<std::pair<Endpoint, Fd>> published_;
    std::array<Flow, most_flows> flows_;
};

}  // namespace agentbox::guest
