#pragma once

#include <linux/seccomp.h>

#include <cstdint>
#include <optional>

#include "core/base/fd.hpp"

namespace agentbox {

/// An errno, or zero for a call that was carried out for its thread. Empty lets the kernel go on with it.
using CallVerdict = std::optional<int>;

/// Where waiting system calls come from: a seccomp listener, or a socket to the CallRelay of the process
/// that heard them first.
class CallListener {
public:
    explicit CallListener(Fd source);

    /// Negative once no call can come any more.
    int descriptor() const { return source_.get(); }
    /// Never blocks.
    std::optional<seccomp_notif> receive();
    void respond(uint64_t id, CallVerdict verdict, int64_t result = 0) const;
    /// While a call waits, its thread's id cannot have been reused.
    bool is_waiting(uint64_t id) const;
    /// Has each caller hand its CPU straight to us, from Linux 6.6 on.
    void wake_synchronously() const;

private:
    Fd source_;
    bool is_relayed_ = false;
};

/// Passes calls on to the CallListener of another process, over a SOCK_SEQPACKET pair.
class CallRelay {
public:
    struct Response {
        uint64_t id;
        CallVerdict verdict;
        int64_t result = 0;  ///< of a call that was carried out
    };

    explicit CallRelay(Fd socket) : socket_(std::move(socket)) {}

    /// Negative once the other process is gone.
    int descriptor() const { return socket_.get(); }
    /// Never blocks.
    bool send(const seccomp_notif& call) const;
    /// Blocks, unless the descriptor is readable.
    std::optional<Response> receive();

private:
    Fd socket_;
};

}  // namespace agentbox
