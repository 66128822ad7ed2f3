#pragma once

#include <map>

#include "backends/guest/link.hpp"

namespace agentbox::guest {

using StreamId = uint32_t;

/// Copies between descriptors on this side of the link and their counterparts on the other.
///
/// Each direction of a stream may have one window of bytes on the way. So a reader that stalls holds up its
/// own writer and nothing else, and neither side can make the other hold more than that.
class Multiplexer {
public:
    enum class Side : uint8_t { host, guest };
    /// The last two are the ends of a command's stdin. What the command does not read stays in the host's
    /// descriptor: the host only peeks, and the guest says `taken` once the bytes have left its pipe.
    enum class Use { read, write, socket, terminal, peek, feed };

    Multiplexer(Link& link, Side side) : link_(link), next_id_(side == Side::host ? 1 : 2) {}

    /// A stream that this side starts. The caller tells the other side of it.
    StreamId open(Fd descriptor, Use use);
    /// One that the other side started. An empty descriptor turns it down.
    void accept(StreamId id, Fd descriptor, Use use);

    /// For `data`, `end`, `taken` and `refuse`. False for any other frame.
    bool handle(const Frame& frame);
    void watch(Poller& poller);

    /// Marks all that the descriptor holds by now.
    void begin_flush(StreamId id);
    /// Whether the other side has passed on everything up to that mark.
    bool is_flushed(StreamId id) const;

    /// For a `feed` whose command has ended.
    void end_feed(StreamId id);

    /// Negative once the stream is over.
    int descriptor_of(StreamId id) const;
    size_t size() const { return streams_.size(); }

private:
    struct Stream {
        Fd descriptor;
        Use use = Use::socket;

        bool is_reading = false;
        uint64_t sent = 0;
        uint64_t taken = 0;
        size_t left_to_flush = 0;
        uint64_t flush_mark = 0;
        uint64_t peeked = 0;  ///< sent, and still in the descriptor

        bool is_writing = false;
        bool has_heard_end = false;
        bool was_reset = false;
        std::string unwritten;
        uint64_t written = 0;
        uint64_t confirmed = 0;  ///< as `taken`
        Clock::time_point written_at;

        bool is_peeking() const;
    };

    void add(StreamId id, Fd descriptor, Use use);
    bool may_read(const Stream& stream) const;
    void read_once(StreamId id, Stream& stream);
    void write_once(StreamId id, Stream& stream);
    void confirm(StreamId id, Stream& stream);
    void stop_reading(StreamId id, Stream& stream, bool is_reset);
    void stop_writing(StreamId id, Stream& stream);

    Link& link_;
    StreamId next_id_;  ///< odd on the host, even in the guest
    std::map<StreamId, Stream> streams_;
};

}  // namespace agentbox::guest
