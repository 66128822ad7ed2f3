#pragma once

#include "isolation/protocol.hpp"
#include "sys/fd.hpp"

namespace agentbox {

/// The most descriptors that the kernel passes at once.
constexpr size_t most_passed_descriptors = 253;

std::vector<int> numbers_of(const std::vector<Fd>& descriptors);
bool send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors);
/// One recvmsg. Appends any descriptors to `descriptors`.
ssize_t receive_with_descriptors(int socket, char* buffer, size_t size, std::vector<Fd>& descriptors,
                                 int flags);

/// Messages over a stream socket, each behind its length.
class Channel {
public:
    struct Received {
        protocol::Message message;
        std::vector<Fd> descriptors;
    };

    Channel(Fd socket, size_t largest_message)
        : socket_(std::move(socket)), largest_message_(largest_message) {}

    /// False if the other end is gone.
    bool send(protocol::Message message, const std::vector<int>& descriptors = {}) const;
    /// Sends a message that came from elsewhere on its way.
    bool pass_on(Received received) const;
    /// For a short message that may be lost, to a reader that we must never wait for.
    void send_if_room(protocol::Message message) const;
    /// Never blocks. Empty if no whole message has come yet, or the stream has ended.
    std::optional<Received> receive();
    /// Empty if the stream ends first.
    std::optional<Received> wait_and_receive();

    bool has_ended() const { return ended_; }
    int descriptor() const { return socket_.get(); }

private:
    Fd socket_;
    size_t largest_message_;
    bool ended_ = false;
    std::string partial_;
    std::vector<Fd> descriptors_;
};

}  // namespace agentbox
