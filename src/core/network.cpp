#include "core/network.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include "core/base/error.hpp"
#include "core/mount_calls.hpp"

namespace agentbox {
namespace {

constexpr Step network_step = Step::create_network;
constexpr std::string_view listen_step = "listen inside the sandbox on";

template <typename Address>
Fd bound_socket(int family, int type, const Address& address, std::string_view name) {
    Fd socket(check(::socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), listen_step, name));
    check(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), listen_step, name);
    if (type == SOCK_STREAM) check(listen(socket.get(), SOMAXCONN), listen_step, name);
    return socket;
}

/// Made in a folder of ours and mounted into place, because the host's own socket may show there.
Fd open_unix_listener(const Path& path, size_t index, const Spec& spec, int root) {
    const Path folder = Path(inside::own) / "sockets";
    const bool is_in_place = path.parent() == folder;
    const std::string name = is_in_place ? std::string(path.name()) : std::to_string(index);
    // bind takes no descriptor, and only a short path.
    check(fchdir(check(TreeBuilder(root).parent_of(folder / name), listen_step, path.str())), listen_step,
          path.str());
    sockaddr_un address{.sun_family = AF_UNIX};
    name.copy(address.sun_path, sizeof address.sun_path);
    Fd socket = bound_socket(AF_UNIX, SOCK_STREAM, address, path.str());
    if (is_in_place) return socket;

    std::vector<Path> targets{path};
    for (const Mount& mount : spec.mounts) {
        if (mount.kind == MountKind::alias && mount.source.contains(path))
            targets.push_back(path.rebased(mount.source, mount.target));
    }
    for (const Path& target : targets) {
        mknodat(TreeBuilder(root).parent_of(target), std::string(target.name()).c_str(), S_IFSOCK | 0600, 0);
        const Fd place = open_without_symlinks(root, std::string(target.below(Path())), O_PATH);
        check(place.get(), listen_step, target.str());
        attach(clone_tree(open_at(AT_FDCWD, name, O_PATH).get(), 0, target).get(), place.get(), target);
    }
    return socket;
}

}  // namespace

void enter_new_network() {
    check(unshare(CLONE_NEWNET), network_step);
    bring_loopback_up();
}

void bring_loopback_up() {
    ifreq loopback{};
    std::string_view("lo").copy(loopback.ifr_name, IFNAMSIZ);
    loopback.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
    const Fd socket(check(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), network_step));
    check(ioctl(socket.get(), SIOCSIFFLAGS, &loopback), network_step);
}

Fd open_listener(const Listener& listener, const Spec& spec, int root) {
    if (listener.kind == Listener::Kind::unix_stream)
        return open_unix_listener(Path(listener.address), &listener - spec.listeners.data(), spec, root);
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

}  // namespace agentbox
