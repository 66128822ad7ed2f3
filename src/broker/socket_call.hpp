#pragma once

#include <linux/seccomp.h>

#include "core/socket_proxy.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// A connect or a send that the socket proxy makes in a thread's place. The proxy serves the whole sandbox,
/// so a call that blocks is tried again and again.
class SocketCall {
public:
    /// Returns the call's result or a negative errno, or nothing while the call blocks or has more to send.
    std::optional<long> attempt(const SocketCaller& caller);

    seccomp_notif request{};
    Clock::time_point last_progress = Clock::now();

private:
    long carry_out(const SocketCaller& caller);
    void send(const SocketCaller& caller, msghdr message, std::vector<iovec> pieces);
    int flags() const;
    int reason_not_to_block(const SocketCaller& caller) const;

    Clock::time_point turn_ends_;
    Fd socket_;
    int type_ = 0;
    size_t bytes_sent_ = 0;  ///< of the current message
    unsigned messages_sent_ = 0;
};

bool is_socket_call(int call_number);

}  // namespace agentbox
