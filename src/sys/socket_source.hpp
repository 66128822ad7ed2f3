#pragma once

#include <sys/socket.h>

#include "sys/fd.hpp"

namespace agentbox {

/// Makes sockets that belong to the sandbox's network, for a holder outside to bind or connect.
class SocketSource {
public:
    virtual ~SocketSource() = default;
    /// AF_INET or AF_INET6, SOCK_STREAM or SOCK_DGRAM. Safe from any thread. Empty on failure.
    virtual Fd make_socket(int family, int type) = 0;
};

}  // namespace agentbox
