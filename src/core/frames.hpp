#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "core/base/fd.hpp"

namespace agentbox {

/// The most descriptors that the kernel passes at once.
constexpr size_t most_passed_descriptors = 253;

/// After a send that failed. The kernel holds the descriptors that all of a user's processes have in transit
/// against the sender's limit on open files. Then nothing was sent, and the other end is still there.
void throw_if_crowded();

std::vector<int> numbers_of(const std::vector<Fd>& descriptors);
bool send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors);
/// One recvmsg. Appends any descriptors to `descriptors`.
ssize_t receive_with_descriptors(int socket, char* buffer, size_t size, std::vector<Fd>& descriptors,
                                 int flags);

/// Pieces of bytes over a stream socket, each behind its length and with its own descriptors.
class FrameStream {
public:
    FrameStream(Fd socket, size_t largest_frame)
        : socket_(std::move(socket)), largest_frame_(largest_frame) {}

    /// Sends what `post` has held back, as room comes.
    void watch_backlog(auto& poller) {
        if (!backlog_.empty()) poller.on_writable(socket_.get(), [this] { flush(); });
    }
    size_t backlog() const { return backlog_.size(); }
    bool has_ended() const { return ended_; }
    int descriptor() const { return socket_.get(); }

protected:
    struct Frame {
        std::string bytes;
        std::vector<Fd> descriptors;
    };

    bool send_frame(std::string_view body, const std::vector<int>& descriptors) const;
    void post_frame(std::string_view body, const std::vector<int>& descriptors);
    bool has_room() const;
    std::optional<Frame> receive_frame();
    void wait_for_bytes() const;

private:
    void flush();

    Fd socket_;
    size_t largest_frame_;
    bool ended_ = false;
    Frame partial_;
    std::list<Frame> backlog_;
};

/// The messages of one protocol, a frame each.
template <typename Message, std::string (*Encode)(const Message&), Message (*Decode)(std::string_view)>
class MessageStream : public FrameStream {
public:
    struct Received {
        Message message;
        std::vector<Fd> descriptors;
    };

    using FrameStream::FrameStream;

    /// Waits for room. False, with the cause in errno, if the other end is gone or the descriptors cannot
    /// pass.
    bool send(const Message& message, const std::vector<int>& descriptors = {}) const {
        return send_frame(Encode(message), descriptors);
    }
    /// Sends a message that came from elsewhere on its way.
    bool pass_on(const Received& received) const {
        return send(received.message, numbers_of(received.descriptors));
    }
    /// For a reader that reports missing descriptors, and would wait for ever for a missing message.
    void pass_on_even_bare(const Received& received) const {
        if (!pass_on(received)) send(received.message);
    }
    /// Never waits: what does not fit is left to `watch_backlog`. No `send` may follow. Throws if crowded.
    void post(const Message& message, const std::vector<int>& descriptors = {}) {
        post_frame(Encode(message), descriptors);
    }
    /// For a short message that may be lost, to a reader that we must never wait for.
    bool send_if_room(const Message& message) const { return has_room() && send(message); }

    /// Never blocks. Empty if no whole message has come yet, or the stream has ended.
    std::optional<Received> receive() {
        auto frame = receive_frame();
        if (!frame) return std::nullopt;
        return Received{Decode(frame->bytes), std::move(frame->descriptors)};
    }
    /// Empty if the stream ends first.
    std::optional<Received> wait_and_receive() {
        for (;; wait_for_bytes()) {
            auto received = receive();
            if (received || has_ended()) return received;
        }
    }
};

}  // namespace agentbox
