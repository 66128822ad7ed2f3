#include "host/peer.hpp"

#include <poll.h>
#include <sys/un.h>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Init adopts every orphan of its sandbox. True also if we cannot tell.
bool may_descend_from_init(pid_t pid) {
    while (pid > 0) {
        const std::string name = read_process_file(pid, "comm");
        const auto stat = stat_of(pid);
        if (!stat || name.empty() || name == "agentbox-init\n") return true;
        pid = stat->parent;
    }
    return false;
}

/// A service manager may have given a genuine supervisor filters that we lack.
bool is_sandboxed(pid_t pid) {
    const auto theirs = confinement_of(pid);
    const auto ours = confinement_of(getpid());
    return !theirs || !ours || theirs->user_namespace != ours->user_namespace ||
           (theirs->seccomp_filters > ours->seccomp_filters && may_descend_from_init(pid));
}

/// A socket remembers the path that it was bound to, however it is linked or renamed since. Our servers
/// bind by way of a descriptor, which they keep open.
bool was_bound_as(int connection, pid_t server, int folder, std::string_view name) {
    sockaddr_un place{};
    socklen_t size = sizeof place - 1;
    if (getpeername(connection, reinterpret_cast<sockaddr*>(&place), &size) < 0) return false;
    const Path bound(place.sun_path);
    struct stat theirs {};
    struct stat ours {};
    return bound.name() == name && fstat(folder, &ours) == 0 &&
           stat(fmt::format("/proc/{}/fd/{}", server, bound.parent().name()).c_str(), &theirs) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

/// Otherwise its id may have passed to another process. Linux tells this since 6.5.
bool has_listener_ended(int connection) {
    constexpr int peer_pidfd = 77;  // SO_PEERPIDFD
    int number = -1;
    socklen_t size = sizeof number;
    if (getsockopt(connection, SOL_SOCKET, peer_pidfd, &number, &size) < 0) return errno != ENOPROTOOPT;
    const Fd process(number);
    pollfd ended{process.get(), POLLIN, 0};
    return poll(&ended, 1, 0) != 0;
}

}  // namespace

ucred peer_of(int socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    check(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "identify the other end of a socket");
    return peer;
}

std::optional<Confinement> confinement_of(pid_t pid) {
    struct stat user_namespace {};
    const auto filters = keyed_number(read_process_file(pid, "status"), "Seccomp_filters:");
    if (!filters || stat(fmt::format("/proc/{}/ns/user", pid).c_str(), &user_namespace) < 0)
        return std::nullopt;
    return Confinement{user_namespace.st_ino, *filters};
}

bool is_genuine_server(int connection, int folder, std::string_view name) {
    const pid_t server = peer_of(connection).pid;
    return server != getpid() && !is_sandboxed(server) && was_bound_as(connection, server, folder, name) &&
           !has_listener_ended(connection);
}

}  // namespace agentbox
