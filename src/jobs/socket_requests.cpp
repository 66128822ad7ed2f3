#include "jobs/socket_requests.hpp"

#include <sys/socket.h>

#include <array>

#include "core/frames.hpp"

namespace agentbox {

std::optional<Fd> serve_socket_request(int connection) {
    std::array<char, 2> request{};  // family and type
    if (recv(connection, request.data(), request.size(), MSG_WAITALL) != std::ssize(request))
        return std::nullopt;
    Fd socket(::socket(request[0], request[1] | SOCK_CLOEXEC, 0));
    if (socket && send_with_descriptors(connection, "s", {socket.get()})) return socket;
    // Only this request has failed.
    if (!send_with_descriptors(connection, "s", {})) return std::nullopt;
    return Fd();
}

}  // namespace agentbox
