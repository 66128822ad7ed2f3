#pragma once

// The sandbox's network: loopback, and sockets in it that the supervisor holds.

#include <mutex>

#include "isolation/furnish.hpp"
#include "sys/socket_source.hpp"

namespace agentbox {

/// Moves this process into a new network namespace, with loopback up.
void enter_new_network();
void bring_loopback_up();
/// `root` is the sandbox's root, still writable.
Fd open_listener(const Listener& listener, const Plan& plan, int root);

/// In init: answers one request from a RemoteSocketSource, and returns the socket that it got. Nothing once
/// the source is gone.
std::optional<Fd> serve_socket_request(int connection);

class RemoteSocketSource final : public SocketSource {
public:
    explicit RemoteSocketSource(Fd connection);
    Fd make_socket(int family, int type) override;

private:
    std::mutex one_at_a_time_;
    Fd connection_;
};

}  // namespace agentbox
