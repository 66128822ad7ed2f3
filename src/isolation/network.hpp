#pragma once

// The sandbox's network: loopback, and sockets in it that the supervisor holds.

#include <mutex>

#include "isolation/furnish.hpp"
#include "sys/socket_source.hpp"

namespace agentbox {

void bring_up_loopback();
/// `root` is the sandbox's root, still writable.
Fd open_listener(const Listener& listener, int root);

/// In init: answers one request from a RemoteSocketSource. False once that is gone.
bool serve_socket_request(int connection);

class RemoteSocketSource final : public SocketSource {
public:
    explicit RemoteSocketSource(Fd connection);
    Fd make_socket(int family, int type) override;

private:
    std::mutex one_at_a_time_;
    Fd connection_;
};

}  // namespace agentbox
