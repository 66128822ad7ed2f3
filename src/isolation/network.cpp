#include "isolation/network.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/un.h>

#include "isolation/channel.hpp"
#include "sys/error.hpp"

namespace agentbox {
namespace {

constexpr std::string_view listen_step = "listen inside the sandbox on";

template <typename Address>
Fd bound_socket(int family, int type, const Address& address, std::string_view name) {
    Fd socket(check(::socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), listen_step, name));
    check(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), listen_step, name);
    if (type == SOCK_STREAM) check(listen(socket.get(), SOMAXCONN), listen_step, name);
    return socket;
}

Fd open_unix_listener(const Path& path, int root) {
    // bind takes no descriptor, and only a short path.
    check(fchdir(make_folders(root, path.parent()).get()), listen_step, path.str());
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.name().size() >= sizeof address.sun_path)
        throw SystemError(listen_step, ENAMETOOLONG, path.str());
    path.name().copy(address.sun_path, sizeof address.sun_path);
    return bound_socket(AF_UNIX, SOCK_STREAM, address, path.str());
}

}  // namespace

void bring_up_loopback() {
    constexpr std::string_view step = "bring up loopback";
    const Fd socket(check(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), step));
    ifreq request{};
    std::string_view("lo").copy(request.ifr_name, IFNAMSIZ);
    request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
    check(ioctl(socket.get(), SIOCSIFFLAGS, &request), step);
}

Fd open_listener(const Listener& listener, int root) {
    if (listener.kind == Listener::Kind::unix_stream) return open_unix_listener(Path(listener.address), root);
    const int type = listener.kind == Listener::Kind::tcp ? SOCK_STREAM : SOCK_DGRAM;
    const std::string name = fmt::format("{} port {}", listener.address, listener.port);
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(listener.port)};
    if (inet_pton(AF_INET, listener.address.c_str(), &v4.sin_addr) == 1)
        return bound_socket(AF_INET, type, v4, name);
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(listener.port)};
    if (inet_pton(AF_INET6, listener.address.c_str(), &v6.sin6_addr) != 1)
        throw SystemError(listen_step, EINVAL, name);
    return bound_socket(AF_INET6, type, v6, name);
}

bool serve_socket_request(int connection) {
    std::array<char, 2> request{};  // family and type
    if (recv(connection, request.data(), request.size(), MSG_WAITALL) != std::ssize(request)) return false;
    const Fd socket(::socket(request[0], request[1] | SOCK_CLOEXEC, 0));
    return send_with_descriptors(connection, "s", socket ? std::vector{socket.get()} : std::vector<int>());
}

RemoteSocketSource::RemoteSocketSource(Fd connection) : connection_(std::move(connection)) {
    const timeval patience{.tv_sec = 5};  // init is not trusted to answer
    setsockopt(connection_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

Fd RemoteSocketSource::make_socket(int family, int type) {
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
