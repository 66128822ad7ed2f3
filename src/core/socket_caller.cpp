#include "core/socket_caller.hpp"

#include <linux/capability.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include <array>

namespace agentbox {
namespace {

void set_capabilities(int raised) {
    constexpr uint32_t always = 1U << CAP_SYS_PTRACE;
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    const std::array<__user_cap_data_struct, 2> sets{
        {{.effective = always | 1U << raised,
          .permitted = always | 1U << CAP_NET_ADMIN | 1U << CAP_SYS_ADMIN}}};
    if (syscall(SYS_capset, &header, sets.data()) < 0) _exit(EXIT_FAILURE);  // which ends the sandbox
}

}  // namespace

RaisedCapability::RaisedCapability(int capability) {
    set_capabilities(capability);
}

RaisedCapability::~RaisedCapability() {
    set_capabilities(CAP_SYS_PTRACE);
}

SocketCaller::SocketCaller(pid_t its_thread)
    : thread(its_thread),
      folder_(open_at(AT_FDCWD, fmt::format("/proc/{}", thread), O_PATH)),
      status_(read_file(folder_.get(), "status").value_or("")) {
    process = static_cast<pid_t>(status("Tgid"));
    pidfd_ = Fd(syscall(SYS_pidfd_open, process, 0));
}

uint64_t SocketCaller::status(std::string_view key, int base) const {
    const size_t line = status_.find(fmt::format("\n{}:", key));
    return line == std::string::npos ? 0 : std::strtoull(&status_[line + key.size() + 2], nullptr, base);
}

Fd SocketCaller::descriptor(uint64_t number) const {
    if (!pidfd_) errno = EPERM;
    return pidfd_ ? Fd(syscall(SYS_pidfd_getfd, pidfd_.get(), static_cast<int>(number), 0)) : Fd();
}

void SocketCaller::read(void* copy, size_t size, std::span<const iovec> pieces) const {
    const iovec whole{copy, size};
    if (size == 0) return;
    const ssize_t copied = process_vm_readv(thread, &whole, 1, pieces.data(), pieces.size(), 0);
    fail_unless(copied == ssize_t(size) && is_alive(), EFAULT);
}

void SocketCaller::write(unsigned* address, unsigned value) const {
    const iovec ours{&value, sizeof value};
    const iovec theirs{address, sizeof value};
    fail_unless(is_alive() && process_vm_writev(thread, &ours, 1, &theirs, 1, 0) > 0, EFAULT);
}

bool SocketCaller::is_alive() const {
    struct stat unused {};
    return fstatat(folder_.get(), "status", &unused, 0) == 0;
}

Fd SocketCaller::find(std::string path) const {
    Fd start;
    for (const std::string& own : {fmt::format("/proc/{}/fd/", process), {"/proc/self/fd/"}, {"/dev/fd/"}}) {
        if (start || !path.starts_with(own)) continue;
        char* rest = nullptr;
        start = descriptor(std::strtoul(&path[own.size()], &rest, 10));
        if (!start) throw SystemError(proxy_step, ENOENT);
        if (*rest == '\0') return start;
        path = std::string(".") + rest;
    }
    if (constexpr std::string_view own = "/proc/self/cwd"; path.starts_with(own))
        path.replace(0, own.size(), ".");
    if (!start) start = open_at(folder_.get(), "cwd", O_PATH);
    // Any other link in /proc could lead to a descriptor of init's.
    const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    return Fd(check(syscall(SYS_openat2, start.get(), path.c_str(), &how, sizeof how), proxy_step));
}

int socket_option(const Fd& socket, int name) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
    return value;
}

}  // namespace agentbox
