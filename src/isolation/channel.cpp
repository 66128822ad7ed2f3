#include "isolation/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "sys/error.hpp"

namespace agentbox {
namespace {

using Length = uint32_t;

struct alignas(cmsghdr) ControlBuffer {
    std::array<char, CMSG_SPACE(most_passed_descriptors * sizeof(int))> bytes{};
};

}  // namespace

std::vector<int> numbers_of(const std::vector<Fd>& descriptors) {
    std::vector<int> numbers;
    numbers.reserve(descriptors.size());
    for (const Fd& descriptor : descriptors) numbers.push_back(descriptor.get());
    return numbers;
}

bool send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors) {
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
    while (!bytes.empty()) {
        iovec piece{const_cast<char*>(bytes.data()), bytes.size()};
        header.msg_iov = &piece;
        header.msg_iovlen = 1;
        const ssize_t sent = retry_on_eintr([&] { return sendmsg(socket, &header, MSG_NOSIGNAL); });
        if (sent < 0) return false;
        bytes.remove_prefix(sent);
        header = {};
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

bool Channel::send(protocol::Message message, const std::vector<int>& descriptors) const {
    const std::string body = protocol::encode(std::move(message));
    const auto length = static_cast<Length>(body.size());
    std::string frame(reinterpret_cast<const char*>(&length), sizeof length);
    frame += body;
    return send_with_descriptors(socket_.get(), frame, descriptors);
}

bool Channel::pass_on(Received received) const {
    return send(std::move(received.message), numbers_of(received.descriptors));
}

void Channel::send_if_room(protocol::Message message) const {
    pollfd writable{socket_.get(), POLLOUT, 0};
    if (poll(&writable, 1, 0) > 0) send(std::move(message));
}

std::optional<Channel::Received> Channel::receive() {
    // Reads no further than the current frame, so that descriptors stay with their message.
    while (!ended_) {
        const size_t held = partial_.size();
        Length length = 0;
        if (held >= sizeof length) std::memcpy(&length, partial_.data(), sizeof length);
        if (length > largest_message_ || descriptors_.size() > most_passed_descriptors) {
            fail("the sandbox's init sent an oversized message");
        }
        const size_t wanted = sizeof length + length;
        if (held == wanted) {
            const std::string frame = std::exchange(partial_, {});
            return Received{protocol::decode(std::string_view(frame).substr(sizeof length)),
                            std::exchange(descriptors_, {})};
        }
        partial_.resize(wanted);
        const ssize_t count = receive_with_descriptors(socket_.get(), &partial_[held], wanted - held,
                                                       descriptors_, MSG_DONTWAIT);
        partial_.resize(held + std::max<ssize_t>(count, 0));
        if (count < 0 && errno == EAGAIN) break;
        ended_ = count <= 0;
    }
    return std::nullopt;
}

std::optional<Channel::Received> Channel::wait_and_receive() {
    for (;;) {
        auto received = receive();
        if (received || ended_) return received;
        pollfd readable{socket_.get(), POLLIN, 0};
        poll(&readable, 1, -1);
    }
}

}  // namespace agentbox
