#pragma once

#include <mutex>

#include "core/base/fd.hpp"

namespace agentbox {

/// Has init make sockets that belong to the sandbox's network, for the gate to bind or connect.
class SocketSource {
public:
    explicit SocketSource(Fd connection);
    /// AF_INET or AF_INET6, SOCK_STREAM or SOCK_DGRAM. Safe from any thread. Empty on failure.
    Fd make_socket(int family, int type);

private:
    std::mutex one_at_a_time_;
    Fd connection_;
};

}  // namespace agentbox
