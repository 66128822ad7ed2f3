#pragma once

#include <sys/uio.h>

#include <span>

#include "core/base/error.hpp"
#include "core/base/files.hpp"

namespace agentbox {

/// A thread of the sandbox, as the socket proxy reaches into it. Failures throw the errno for its call.
class SocketCaller {
public:
    explicit SocketCaller(pid_t its_thread);

    /// A number from /proc/PID/status.
    uint64_t status(std::string_view key, int base = 10) const;
    /// A copy of its descriptor, or none.
    Fd descriptor(uint64_t number) const;
    void read(void* copy, size_t size, std::span<const iovec> pieces) const;
    template <typename Item>
    std::vector<Item> read(const void* address, size_t count) const {
        std::vector<Item> copy(count);
        const iovec piece{const_cast<void*>(address), count * sizeof(Item)};
        read(copy.data(), piece.iov_len, {&piece, 1});
        return copy;
    }
    void write(unsigned* address, unsigned value) const;
    /// Opens with O_PATH what `path` means to it.
    Fd find(std::string path) const;

    pid_t thread;
    pid_t process;

private:
    bool is_alive() const;

    Fd folder_;  ///< in /proc. Unlike the id, it never passes to another thread, such as one of init's.
    std::string status_;
    Fd pidfd_;
};

constexpr const char* proxy_step = "make a socket call for the command";
inline void fail_unless(bool holds, int error) {
    if (!holds) throw SystemError(proxy_step, error);
}

int socket_option(const Fd& socket, int name);

/// Gives the proxy's thread one more capability for a moment. CAP_SYS_PTRACE it always has: Yama, and
/// programs that are not dumpable, would keep it out otherwise. All count only in the sandbox's namespaces.
class RaisedCapability {
public:
    explicit RaisedCapability(int capability);
    RaisedCapability(const RaisedCapability&) = delete;
    ~RaisedCapability();
};

}  // namespace agentbox
