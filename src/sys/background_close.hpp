#pragma once

#include <sys/socket.h>

#include <array>

#include "core/base/error.hpp"
#include "core/frames.hpp"

namespace agentbox {

/// Whoever closes the last handle to a mount namespace or an inotify instance waits while the kernel takes
/// it apart. A process left behind to do that would stay a zombie where nothing reaps. So the handle goes
/// into a socket that nobody can read, and the kernel's collector of such sockets closes it.
class BackgroundClose {
public:
    /// If anything fails, `handle` is simply closed.
    explicit BackgroundClose(Fd handle) {
        std::array ends{-1, -1};
        if (!handle || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) < 0) return;
        trigger_ = Fd(ends[0]);
        unread_ = Fd(ends[1]);
        try {
            send_with_descriptors(trigger_.get(), "x", {handle.get(), unread_.get()});
        } catch (const Error&) {
            unread_.reset();
        }
    }

private:
    Fd trigger_;  ///< closed last, which starts the collector
    Fd unread_;
};

}  // namespace agentbox
