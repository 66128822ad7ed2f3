#include "core/frames.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "core/base/error.hpp"
#include "core/framing.hpp"

namespace agentbox {
namespace {

constexpr size_t most_read_at_once = size_t{256} << 10;  // about what a socket holds

struct alignas(cmsghdr) ControlBuffer {
    std::array<char, CMSG_SPACE(most_passed_descriptors * sizeof(int))> bytes{};
};

/// The kernel holds a user's descriptors in transit against the sender's soft limit on open files, and a
/// command can raise its own above ours. Only for the moment, so that no command inherits it.
ssize_t under_hard_limit(const auto& send) {
    rlimit usual{};
    if (getrlimit(RLIMIT_NOFILE, &usual) < 0) return send();
    const rlimit raised{usual.rlim_max, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
    const ssize_t sent = send();
    const int error = errno;
    setrlimit(RLIMIT_NOFILE, &usual);
    errno = error;
    return sent;
}

/// One sendmsg. The descriptors go with the first byte.
ssize_t send_some(int socket, std::string_view bytes, const std::vector<int>& descriptors, int flags) {
    if (descriptors.size() > most_passed_descriptors) {
        fail(
            "more than {} paths or listeners would have to be passed into the sandbox; grant a common parent "
            "instead",
            most_passed_descriptors);
    }
    ControlBuffer control;
    msghdr header{};
    if (!descriptors.empty()) {
        const size_t size = descriptors.size() * sizeof(int);
        header.msg_control = control.bytes.data();
        header.msg_controllen = CMSG_SPACE(size);
        cmsghdr* rights = CMSG_FIRSTHDR(&header);
        *rights = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
    }
    iovec piece{const_cast<char*>(bytes.data()), bytes.size()};
    header.msg_iov = &piece;
    header.msg_iovlen = 1;
    const auto send = [&] {
        return retry_on_eintr([&] { return sendmsg(socket, &header, flags | MSG_NOSIGNAL); });
    };
    const ssize_t sent = send();
    return sent < 0 && errno == ETOOMANYREFS ? under_hard_limit(send) : sent;
}

}  // namespace

void throw_if_crowded() {
    if (errno == ETOOMANYREFS) throw SystemError("pass descriptors", errno);
}

std::vector<int> numbers_of(const std::vector<Fd>& descriptors) {
    std::vector<int> numbers;
    numbers.reserve(descriptors.size());
    for (const Fd& descriptor : descriptors) numbers.push_back(descriptor.get());
    return numbers;
}

bool send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors) {
    for (bool is_first = true; !bytes.empty(); is_first = false) {
        const ssize_t sent = send_some(socket, bytes, is_first ? descriptors : std::vector<int>(), 0);
        if (sent < 0) return false;
        bytes.remove_prefix(sent);
    }
    return true;
}

ssize_t receive_with_descriptors(int socket, char* buffer, size_t size, std::vector<Fd>& descriptors,
                                 int flags) {
    ControlBuffer control;
    iovec piece{buffer, size};
    msghdr header{.msg_iov = &piece,
                  .msg_iovlen = 1,
                  .msg_control = control.bytes.data(),
                  .msg_controllen = control.bytes.size()};
    const ssize_t count = retry_on_eintr([&] { return recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC); });
    const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&header) : nullptr;
    if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            int descriptor = -1;
            std::memcpy(&descriptor, CMSG_DATA(rights) + at, sizeof descriptor);
            descriptors.emplace_back(descriptor);
        }
    }
    return count;
}

bool FrameStream::send_frame(std::string_view body, const std::vector<int>& descriptors) const {
    return send_with_descriptors(socket_.get(), framed(body), descriptors);
}

void FrameStream::post_frame(std::string_view body, const std::vector<int>& descriptors) {
    Frame frame{framed(body)};
    const ssize_t sent =
        backlog_.empty() ? send_some(socket_.get(), frame.bytes, descriptors, MSG_DONTWAIT) : 0;
    if (sent == std::ssize(frame.bytes)) return;
    if (sent < 0) throw_if_crowded();
    if (sent > 0) {
        frame.bytes.erase(0, sent);
    } else {
        for (const int descriptor : descriptors)
            frame.descriptors.emplace_back(check(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "hold a descriptor"));
    }
    backlog_.push_back(std::move(frame));
}

void FrameStream::flush() {
    while (!backlog_.empty()) {
        Frame& frame = backlog_.front();
        const ssize_t sent =
            send_some(socket_.get(), frame.bytes, numbers_of(frame.descriptors), MSG_DONTWAIT);
        if (sent < 0 && errno == EAGAIN) return;
        if (sent < 0) {
            throw_if_crowded();
            // If the other end is still there, it must not wait for what will never come.
            shutdown(socket_.get(), SHUT_WR);
            return backlog_.clear();
        }
        frame.descriptors.clear();
        if (frame.bytes.erase(0, sent).empty()) backlog_.pop_front();
    }
}

bool FrameStream::has_room() const {
    pollfd writable{socket_.get(), POLLOUT, 0};
    return poll(&writable, 1, 0) > 0;
}

std::optional<FrameStream::Frame> FrameStream::receive_frame() {
    // Reads no further than the current frame, so that descriptors stay with their message.
    while (!ended_) {
        std::string& bytes = partial_.bytes;
        const size_t held = bytes.size();
        const size_t length = body_length(bytes);
        if (length > largest_frame_ || partial_.descriptors.size() > most_passed_descriptors) {
            fail("the sandbox sent an oversized message");
        }
        const size_t wanted = frame_header_size + length;
        if (held == wanted) {
            bytes.erase(0, frame_header_size);
            return std::exchange(partial_, {});
        }
        bytes.resize(std::min(wanted, held + most_read_at_once));
        const ssize_t count = receive_with_descriptors(socket_.get(), &bytes[held], bytes.size() - held,
                                                       partial_.descriptors, MSG_DONTWAIT);
        bytes.resize(held + std::max<ssize_t>(count, 0));
        if (count < 0 && errno == EAGAIN) break;
        if (count < 0 && errno != ECONNRESET) throw SystemError("receive a message", errno);
        ended_ = count <= 0;
    }
    return std::nullopt;
}

void FrameStream::wait_for_bytes() const {
    pollfd readable{socket_.get(), POLLIN, 0};
    poll(&readable, 1, -1);
}

}  // namespace agentbox
