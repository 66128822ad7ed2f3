#pragma once

// What the gate may not do itself. It chooses the name or path, so one that is not allowed throws.

#include "gate/shared/messages.hpp"
#include "gate/shared/socket_address.hpp"

namespace agentbox::gate {

/// Puts in the addresses that /etc/hosts has for `name`, and `servers` or else those of /etc/resolv.conf.
void read_resolver_files(const std::string& name, const std::vector<Endpoint>& servers, Reply& reply);
/// Never waits: a full backlog is a SystemError, like any other failure to connect.
Fd connect_granted_socket(const std::string& path, const std::vector<ListenerRole>& roles);

/// At 127.0.0.1. Throws a SystemError.
Fd listen_on_host(uint16_t port);

/// Has init make sockets that belong to the sandbox's network, for the gate to bind or connect.
class InsideSockets {
public:
    /// The socket is empty on failure.
    using OnMade = std::function<void(Fd socket)>;

    void attach(Fd init) { init_ = std::move(init); }
    /// Never waits.
    void make(int family, int type, const OnMade& on_made);
    size_t backlog() const { return waiting_.size(); }
    void watch(Poller& poller);

private:
    Fd init_;
    std::deque<std::pair<int, OnMade>> waiting_;  ///< with the family; init answers in order
};

}  // namespace agentbox::gate
