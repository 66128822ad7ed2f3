// What the socket proxy checks, and the only places where it connects or sends for the command.

#include <linux/capability.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include <cstring>

#include "core/base/strings.hpp"
#include "core/frames.hpp"
#include "core/socket_proxy.hpp"

namespace agentbox {
namespace {

bool is_same_file(const Fd& file, const struct stat& wanted) {
    struct stat status {};
    return fstat(file.get(), &status) == 0 && status.st_dev == wanted.st_dev &&
           status.st_ino == wanted.st_ino;
}

/// Asks each socket of each process for its file. The kernel answers only for the sandbox's own network
/// namespace. sock_diag would be quicker, but is a module, and cuts inode numbers short.
Fd find_bound_inside(const struct stat& wanted) {
    constexpr unsigned long open_bound_file = SIOCPROTOPRIVATE;  // SIOCUNIXFILE
    const RaisedCapability to_ask(CAP_NET_ADMIN);
    for (const DirEntry& entry : list_directory(open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY).get())) {
        const auto pid = static_cast<pid_t>(parse_unsigned(entry.name).value_or(0));
        if (pid <= 1) continue;
        const SocketCaller holder(pid);
        for (uint64_t number = holder.status("FDSize"); number-- > 0;) {
            const Fd socket = holder.descriptor(number);
            if (!socket || socket_option(socket, SO_DOMAIN) != AF_UNIX) continue;
            if (Fd file(ioctl(socket.get(), open_bound_file)); is_same_file(file, wanted)) return file;
        }
    }
    return {};
}

template <typename Item>
void append_control(std::vector<char>& control, int level, int type, const std::vector<Item>& items) {
    const size_t size = items.size() * sizeof(Item);
    const cmsghdr header{CMSG_LEN(size), level, type};
    const size_t start = control.size();
    control.resize(start + CMSG_SPACE(size));
    std::memcpy(&control[start], &header, sizeof header);
    std::copy_n(reinterpret_cast<const char*>(items.data()), size, control.data() + start + sizeof header);
}

/// Each header is written anew, so the kernel finds no number in there that names a descriptor of ours.
std::vector<char> copy_control(const SocketCaller& caller, const msghdr& message, std::vector<Fd>& passed) {
    constexpr size_t most_control_bytes = size_t{128} << 10;
    fail_unless(message.msg_controllen <= most_control_bytes, ENOBUFS);
    std::vector<char> control;
    for (size_t at = 0; at + sizeof(cmsghdr) <= message.msg_controllen;) {
        const char* const place = static_cast<const char*>(message.msg_control) + at;
        const cmsghdr header = caller.read<cmsghdr>(place, 1).front();
        fail_unless(header.cmsg_len >= sizeof header && header.cmsg_len <= message.msg_controllen - at,
                    EINVAL);
        at += CMSG_ALIGN(header.cmsg_len);
        const char* const data = place + sizeof header;
        const size_t size = header.cmsg_len - sizeof header;
        if (header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_RIGHTS) {
            std::vector<int> numbers = caller.read<int>(data, size / sizeof(int));
            fail_unless(passed.size() + numbers.size() <= most_passed_descriptors, EINVAL);
            for (int& number : numbers)
                number = check(passed.emplace_back(caller.descriptor(number)).get(), proxy_step);
            append_control(control, SOL_SOCKET, SCM_RIGHTS, numbers);
        } else if (header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_CREDENTIALS) {
            const ucred claim = caller.read<ucred>(data, 1).front();
            fail_unless(claim.pid == caller.process && claim.uid == getuid() && claim.gid == getgid(), EPERM);
        } else {
            append_control(control, header.cmsg_level, header.cmsg_type, caller.read<char>(data, size));
        }
    }
    return control;
}

std::vector<char> copy_address(const SocketCaller& caller, const msghdr& message) {
    fail_unless(message.msg_namelen <= sizeof(sockaddr_storage), EINVAL);
    return caller.read<char>(message.msg_name, message.msg_namelen);
}

int connect_to(const Fd& socket, const std::vector<char>& address) {
    return connect(socket.get(), reinterpret_cast<const sockaddr*>(address.data()),
                   socklen_t(address.size()));
}

}  // namespace

/// The wall. A path must lead to a socket that was bound inside, or that a rule names. It gives way to the
/// name of that very file, which is returned, in our working directory: /proc/thread-self/fd.
Fd SocketProxy::replace_path(const SocketCaller& caller, const Fd& socket, std::vector<char>& address) {
    constexpr size_t start = offsetof(sockaddr_un, sun_path);
    if (socket_option(socket, SO_DOMAIN) != AF_UNIX || address.size() <= start || address[start] == '\0')
        return {};
    Fd file = caller.find({&address[start], strnlen(&address[start], address.size() - start)});
    address.resize(start);
    fmt::format_to(std::back_inserter(address), "{}", file.get());

    struct stat status {};
    check(fstat(file.get(), &status), proxy_step);
    const auto is_it = [&](const Fd& known) { return is_same_file(known, status); };
    if (status.st_dev == scratch_ || is_it(last_found_) || any_of(granted_, is_it)) return file;
    // A program that hears ECONNREFUSED replaces the file, so it must hear that of a dead one only.
    // Connecting a datagram socket sends nothing, and a server of another type never hears of it.
    const Fd probe(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    fail_unless(connect_to(probe, address) == 0 || errno != ECONNREFUSED, ECONNREFUSED);
    last_found_ = find_bound_inside(status);
    if (!last_found_) last_found_ = find_bound_inside(status);  // its server may just have forked and exited
    fail_unless(bool(last_found_), EACCES);
    return file;
}

void SocketProxy::connect(const SocketCaller& caller, const Fd& socket, const msghdr& message) {
    std::vector<char> address = copy_address(caller, message);
    const Fd file = replace_path(caller, socket, address);
    check(connect_to(socket, address), proxy_step);
}

size_t SocketProxy::send(const SocketCaller& caller, const Fd& socket, const msghdr& message, iovec bytes,
                         int flags) {
    fail_unless((flags & MSG_ZEROCOPY) == 0, ENOBUFS);  // the kernel would read our copy after it was freed
    std::vector<char> address = copy_address(caller, message);
    const Fd file = replace_path(caller, socket, address);
    std::vector<Fd> passed;
    std::vector<char> control = copy_control(caller, message, passed);
    std::optional<RaisedCapability> to_name_the_sender;  // or a receiver would be told that it was init
    if (socket_option(socket, SO_DOMAIN) == AF_UNIX) {
        append_control<ucred>(control, SOL_SOCKET, SCM_CREDENTIALS, {{caller.process, getuid(), getgid()}});
        to_name_the_sender.emplace(CAP_SYS_ADMIN);
    }
    const msghdr copy{address.data(), socklen_t(address.size()), &bytes, 1, control.data(), control.size()};
    return check(sendmsg(socket.get(), &copy, flags | MSG_DONTWAIT | MSG_NOSIGNAL), proxy_step);
}

}  // namespace agentbox
