#include "gate/socket_source.hpp"

#include <sys/socket.h>

#include "core/frames.hpp"

namespace agentbox {

SocketSource::SocketSource(Fd connection) : connection_(std::move(connection)) {
    const timeval patience{.tv_sec = 5};  // init is not trusted to answer
    setsockopt(connection_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

Fd SocketSource::make_socket(int family, int type) {
    const std::lock_guard lock(one_at_a_time_);
    const std::string request{static_cast<char>(family), static_cast<char>(type)};
    std::vector<Fd> sockets;
    char answer = 0;
    if (!send_with_descriptors(connection_.get(), request, {}) ||
        receive_with_descriptors(connection_.get(), &answer, 1, sockets, 0) != 1) {
        connection_.reset();  // a late answer would go to the wrong request
    }
    return sockets.empty() ? Fd() : std::move(sockets.front());
}

}  // namespace agentbox
