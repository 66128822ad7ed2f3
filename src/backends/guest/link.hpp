#pragma once

#include <fcntl.h>

#include "backends/guest/frames.hpp"
#include "core/base/fd.hpp"
#include "core/protocol.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::guest {

/// Whether `first`, the first of its descriptors, is for the command to read. Even stdin can be one to write
/// to.
inline bool has_input(const protocol::Spawn& spawn, const Fd& first) {
    return spawn.streams[STDIN_FILENO] == protocol::Stream::passed &&
           (fcntl(first.get(), F_GETFL) & O_ACCMODE) != O_WRONLY;
}

/// One end of the byte stream between the bridge and a guest's init. It never blocks.
class Link {
public:
    using Handler = std::function<void(const Frame&)>;

    Link(Fd stream, size_t largest_message);

    void send(const Frame& frame);
    void send_message(const protocol::Message& message);
    /// Takes a `message` or `deliver` frame, and returns the message once it is whole.
    std::optional<protocol::Message> assemble(const Frame& frame);

    /// Writes what is waiting, so call it after everything else in the turn that could send.
    void watch_output(Poller& poller);
    void watch_input(Poller& poller, Handler handler);

    /// While this holds, nothing that can wait should be sent.
    bool is_congested() const;
    bool has_ended() const { return has_ended_; }

private:
    void write_some();
    void read_some(const Handler& handler);

    Fd stream_;
    size_t largest_message_;
    std::string unsent_;
    std::string unread_;
    std::string message_;
    bool has_ended_ = false;
};

}  // namespace agentbox::guest
