#include "broker/socket_call.hpp"

#include <sys/syscall.h>

#include <climits>
#include <csignal>

namespace agentbox {
namespace {

constexpr size_t most_copied = size_t{128} << 10;  ///< of a stream at once

template <typename Item>
Item* pointer(uint64_t address) {
    return reinterpret_cast<Item*>(address);  // NOLINT(performance-no-int-to-ptr): in the caller's memory
}

/// Thrown to let other calls have their turn.
struct TurnIsOver {};

}  // namespace

std::optional<long> SocketCall::attempt(const SocketCaller& caller) {
    turn_ends_ = Clock::now() + std::chrono::milliseconds(1);
    int error = 0;
    try {
        return carry_out(caller);
    } catch (const TurnIsOver&) {
        return std::nullopt;
    } catch (const SystemError& failure) {
        error = failure.code == EAGAIN || failure.code == EINTR ? reason_not_to_block(caller) : failure.code;
    }
    if (error == 0) return std::nullopt;
    if (messages_sent_ > 0 || bytes_sent_ > 0)
        return request.data.nr == SYS_sendmmsg ? messages_sent_ + (bytes_sent_ > 0 ? 1 : 0) : bytes_sent_;
    if (error == EPIPE && type_ == SOCK_STREAM && (flags() & MSG_NOSIGNAL) == 0)
        tgkill(caller.process, caller.thread, SIGPIPE);
    return -error;
}

long SocketCall::carry_out(const SocketCaller& caller) {
    const auto& arguments = request.data.args;
    if (!socket_) socket_ = Fd(check(caller.descriptor(arguments[0]).release(), proxy_step));
    type_ = check(socket_option(socket_, SO_TYPE), proxy_step);
    if (request.data.nr == SYS_connect) {
        const msghdr message{pointer<void>(arguments[1]), static_cast<socklen_t>(arguments[2])};
        SocketProxy::instance->connect(caller, socket_, message);
        return 0;
    }
    if (request.data.nr == SYS_sendto) {
        const msghdr message{pointer<void>(arguments[4]), static_cast<socklen_t>(arguments[5])};
        send(caller, message, {{pointer<void>(arguments[1]), arguments[2]}});
        return static_cast<long>(bytes_sent_);
    }
    const bool is_one = request.data.nr == SYS_sendmsg;
    for (; messages_sent_ < (is_one ? 1 : std::min<uint64_t>(uint32_t(arguments[2]), IOV_MAX));
         ++messages_sent_) {
        auto* const entry = pointer<mmsghdr>(arguments[1]) + messages_sent_;
        msghdr message = caller.read<msghdr>(entry, 1).front();
        if (message.msg_name == nullptr) message.msg_namelen = 0;
        fail_unless(message.msg_iovlen <= IOV_MAX, EMSGSIZE);
        send(caller, message, caller.read<iovec>(message.msg_iov, message.msg_iovlen));
        if (is_one) return static_cast<long>(bytes_sent_);
        bytes_sent_ = 0;
    }
    return messages_sent_;
}

void SocketCall::send(const SocketCaller& caller, msghdr message, std::vector<iovec> pieces) {
    size_t total = 0;
    for (const iovec& piece : pieces) total += std::min<size_t>(piece.iov_len, INT_MAX - total);
    fail_unless(
        type_ == SOCK_STREAM || total <= std::max<size_t>(most_copied, socket_option(socket_, SO_SNDBUF)),
        EMSGSIZE);
    for (size_t skipped = bytes_sent_;;) {
        if (last_progress > turn_ends_) throw TurnIsOver();
        for (iovec& piece : pieces) {
            const size_t step = std::min(skipped, piece.iov_len);
            piece = {static_cast<char*>(piece.iov_base) + step, piece.iov_len - step};
            skipped -= step;
        }
        fail_unless(bytes_sent_ <= total, EINVAL);  // the message was changed while it blocked
        std::vector<char> bytes(type_ == SOCK_STREAM ? std::min(total - bytes_sent_, most_copied) : total);
        caller.read(bytes.data(), bytes.size(), pieces);
        if (bytes_sent_ > 0) message.msg_controllen = 0;
        skipped =
            SocketProxy::instance->send(caller, socket_, message, {bytes.data(), bytes.size()}, flags());
        bytes_sent_ += skipped;
        last_progress = Clock::now();
        if (request.data.nr == SYS_sendmmsg)
            caller.write(&pointer<mmsghdr>(request.data.args[1])[messages_sent_].msg_len,
                         unsigned(bytes_sent_));
        if (bytes_sent_ == total || type_ != SOCK_STREAM) return;
    }
}

int SocketCall::flags() const {
    if (request.data.nr == SYS_connect) return MSG_NOSIGNAL;
    return static_cast<int>(request.data.args[request.data.nr == SYS_sendmsg ? 2 : 3]);
}

/// The errno with which the kernel would have ended the call by now, or zero.
int SocketCall::reason_not_to_block(const SocketCaller& caller) const {
    if ((flags() & MSG_DONTWAIT) != 0 || (fcntl(socket_.get(), F_GETFL) & O_NONBLOCK) != 0) return EAGAIN;
    timeval limit{};
    socklen_t size = sizeof limit;
    getsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, &size);
    const std::chrono::duration<double> patience(double(limit.tv_sec) + double(limit.tv_usec) / 1e6);
    const bool has_limit = patience.count() > 0;
    if (has_limit && Clock::now() - last_progress > patience)
        return request.data.nr == SYS_connect && socket_option(socket_, SO_DOMAIN) != AF_UNIX ? EINPROGRESS
                                                                                              : EAGAIN;
    // No signal wakes a thread that waits for us. The kernel turns ERESTARTSYS into a restart or EINTR, but
    // only in the thread that takes the signal. For a process's signal it prefers the first thread.
    constexpr int restart = 512;
    const auto has_signal = [&](std::string_view key) {
        return (caller.status(key, 16) & ~caller.status("SigBlk", 16)) != 0;
    };
    if (!has_signal("SigPnd") && (caller.thread != caller.process || !has_signal("ShdPnd"))) return 0;
    return !has_limit && (has_signal("SigPnd") || caller.status("Threads") == 1) ? restart : EINTR;
}

bool is_socket_call(int call_number) {
    return call_number == SYS_connect || call_number == SYS_sendto || call_number == SYS_sendmsg ||
           call_number == SYS_sendmmsg;
}

}  // namespace agentbox
