#include "broker/call_listener.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "core/base/error.hpp"

namespace agentbox {

CallListener::CallListener(Fd source) : source_(std::move(source)) {
    if (!source_) return;
    struct stat status {};
    check(fstat(source_.get(), &status), "inspect the seccomp listener");
    is_relayed_ = S_ISSOCK(status.st_mode);
}

std::optional<seccomp_notif> CallListener::receive() {
    // Receiving blocks, and the listener also wakes us when its last process is gone.
    pollfd waiting{source_.get(), POLLIN, 0};
    if (poll(&waiting, 1, 0) <= 0) return std::nullopt;
    if ((waiting.revents & POLLHUP) != 0 || (waiting.revents & POLLNVAL) != 0) source_.reset();
    if (!source_ || (waiting.revents & POLLIN) == 0) return std::nullopt;
    seccomp_notif call{};
    const bool is_whole = is_relayed_ ? read(source_.get(), &call, sizeof call) == sizeof call
                                      : ioctl(source_.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) == 0;
    return is_whole ? std::optional(call) : std::nullopt;
}

void CallListener::respond(uint64_t id, CallVerdict verdict, int64_t result) const {
    seccomp_notif_resp response{.id = id, .val = result, .error = -verdict.value_or(0)};
    if (!verdict) response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    if (is_relayed_) {
        retry_on_eintr([&] { return send(source_.get(), &response, sizeof response, MSG_NOSIGNAL); });
    } else {
        retry_on_eintr([&] { return ioctl(source_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response); });
    }
}

bool CallListener::is_waiting(uint64_t id) const {
    // A tracer reaps nobody while it waits for our response.
    pollfd relay{source_.get(), 0, 0};
    if (is_relayed_) return retry_on_eintr([&] { return poll(&relay, 1, 0); }) == 0;
    return retry_on_eintr([&] { return ioctl(source_.get(), SECCOMP_IOCTL_NOTIF_ID_VALID, &id); }) == 0;
}

void CallListener::wake_synchronously() const {
    // Debian 12's header lacks both.
    constexpr unsigned long set_flags = SECCOMP_IOW(4, __u64);
    constexpr unsigned long sync_wake_up = 1;
    if (source_ && !is_relayed_) ioctl(source_.get(), set_flags, sync_wake_up);
}

bool CallRelay::send(const seccomp_notif& call) const {
    return ::send(socket_.get(), &call, sizeof call, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof call;
}

std::optional<CallRelay::Response> CallRelay::receive() {
    seccomp_notif_resp response{};
    if (retry_on_eintr([&] { return read(socket_.get(), &response, sizeof response); }) != sizeof response) {
        socket_.reset();
        return std::nullopt;
    }
    if ((response.flags & SECCOMP_USER_NOTIF_FLAG_CONTINUE) != 0) return Response{response.id, std::nullopt};
    return Response{response.id, -response.error, response.val};
}

}  // namespace agentbox
