#include "gate/supervisor/host_access.hpp"

#include <sys/un.h>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "gate/shared/ares.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {

void read_resolver_files(const std::string& name, const std::vector<Endpoint>& servers, Reply& reply) {
    const auto host = HostName::parse(name);
    if (!host) fail("it asked about something that is no host name");
    const Lookup lookup(*host, Lookup::Source::hosts_file, servers);
    reply.addresses = lookup.result().value_or(LookupResult()).addresses;
    reply.name_servers = lookup.servers();
}

Fd connect_granted_socket(const std::string& path, const std::vector<ListenerRole>& roles) {
    const auto grants = [&](const ListenerRole& role) {
        return role.kind == ListenerRole::Kind::unix_socket && role.path.str() == path;
    };
    if (!any_of(roles, grants)) fail("it asked for a socket that was not granted");
    // By descriptor, because a sandbox that can write to the socket's folder could put a symlink there.
    const Fd file = open_without_symlinks(AT_FDCWD, path, O_PATH);
    sockaddr_un address{AF_UNIX};
    descriptor_path(check(file.get(), "open", path)).copy(address.sun_path, sizeof address.sun_path - 1);
    Fd connection(check(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
    check(connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "connect to", path);
    return connection;
}

Fd listen_on_host(uint16_t port) {
    Fd listener(check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
    if (listen_at(listener.get(), SocketAddress(loopback_addresses().front(), port))) return listener;
    const int error = errno;
    throw SystemError("listen on the host's port", error, std::to_string(port));
}

void InsideSockets::make(int family, int type, const OnMade& on_made) {
    const std::array<char, 2> request{static_cast<char>(family), static_cast<char>(type)};
    if (send(init_.get(), request.data(), request.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return on_made(Fd());
    waiting_.emplace_back(family, on_made);
}

void InsideSockets::watch(Poller& poller) {
    poller.on_readable(waiting_.empty() ? -1 : init_.get(), [this] {
        if (waiting_.empty()) return;
        std::vector<Fd> made;
        char answer = 0;
        if (receive_with_descriptors(init_.get(), &answer, 1, made, MSG_DONTWAIT) < 0 && errno == EAGAIN)
            return;
        const auto [wanted, on_made] = waiting_.front();
        waiting_.pop_front();
        // Init is not trusted either, and with a unix socket the gate could reach those of the host.
        made.resize(1);
        int family = AF_UNSPEC;
        socklen_t size = sizeof family;
        getsockopt(made[0].get(), SOL_SOCKET, SO_DOMAIN, &family, &size);
        if (family != wanted) made[0].reset();
        on_made(std::move(made[0]));
    });
}

}  // namespace agentbox::gate
