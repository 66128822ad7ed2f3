#include "backends/guest/multiplexer.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sys/files.hpp"

namespace agentbox::guest {
namespace {

constexpr size_t window = 2 * largest_payload;
/// More than a pseudo-terminal holds.
constexpr int smallest_flush = 128 << 10;
/// In an `end` frame: the connection broke, which its reader must not take for a proper end.
constexpr std::string_view reset_mark = "r";

/// Whoever has read this much of stdin is reading it all, and gets it faster. Until then each page of a pipe
/// costs a round trip to the guest.
constexpr uint64_t exact_input = uint64_t{256} << 10;

constexpr std::chrono::microseconds shortest_pause(50);
constexpr std::chrono::milliseconds longest_pause(50);

using Block = std::array<char, largest_payload>;

/// From a file or a pipe.
ssize_t peek(int descriptor, Block& block) {
    if (const off_t position = lseek(descriptor, 0, SEEK_CUR); position >= 0)
        return pread(descriptor, block.data(), block.size(), position);
    const Pipe copy = make_pipe();
    const ssize_t count = tee(descriptor, copy.write.get(), block.size(), SPLICE_F_NONBLOCK);
    return count <= 0 ? count : read(copy.read.get(), block.data(), count);
}

bool has_hung_up(int descriptor) {
    pollfd state{descriptor, POLLIN, 0};
    return poll(&state, 1, 0) > 0 && (state.revents & (POLLHUP | POLLERR)) != 0;
}

}  // namespace

bool Multiplexer::Stream::is_peeking() const {
    return use == Use::peek && sent < exact_input;
}

StreamId Multiplexer::open(Fd descriptor, Use use) {
    const StreamId id = std::exchange(next_id_, next_id_ + 2);
    add(id, std::move(descriptor), use);
    return id;
}

void Multiplexer::accept(StreamId id, Fd descriptor, Use use) {
    require_well_formed(id % 2 != next_id_ % 2 && !streams_.contains(id));
    if (descriptor) return add(id, std::move(descriptor), use);
    link_.send({FrameKind::refuse, id});
    link_.send({FrameKind::end, id, reset_mark});
}

void Multiplexer::add(StreamId id, Fd descriptor, Use use) {
    set_nonblocking(descriptor.get());
    streams_[id] = {.descriptor = std::move(descriptor),
                    .use = use,
                    .is_reading = use != Use::write && use != Use::feed,
                    .is_writing = use != Use::read && use != Use::peek};
}

int Multiplexer::descriptor_of(StreamId id) const {
    const auto found = streams_.find(id);
    return found == streams_.end() ? -1 : found->second.descriptor.get();
}

bool Multiplexer::handle(const Frame& frame) {
    if (frame.kind < FrameKind::data || frame.kind > FrameKind::refuse) return false;
    const auto found = streams_.find(frame.id);
    if (found == streams_.end()) return true;  // it crossed our last word on the way
    Stream& stream = found->second;
    if (frame.kind == FrameKind::taken) {
        const auto count = value_of<uint32_t>(frame.payload);
        stream.taken = std::min(stream.sent, stream.taken + count);
        Block block;
        const size_t used = std::min<uint64_t>(count, stream.peeked);
        if (used > 0) std::ignore = read(stream.descriptor.get(), block.data(), used);
        stream.peeked -= used;
    } else if (frame.kind == FrameKind::refuse) {
        stream.is_reading = false;
        stream.taken = stream.sent;
    } else if (stream.is_writing) {
        require_well_formed(!stream.has_heard_end);
        if (frame.kind == FrameKind::data) {
            require_well_formed(stream.unwritten.size() + frame.payload.size() <= window);
            stream.unwritten += frame.payload;
        } else {
            stream.has_heard_end = true;
            stream.was_reset = frame.payload == reset_mark;
        }
        write_once(frame.id, stream);
    }
    return true;
}

bool Multiplexer::may_read(const Stream& stream) const {
    return stream.is_reading && stream.peeked == 0 && stream.sent - stream.taken < window &&
           !link_.is_congested();
}

void Multiplexer::watch(Poller& poller) {
    // A descriptor that has nothing to say never wakes us, so a flush must ask.
    for (auto& [id, stream] : streams_) {
        if (stream.is_writing) confirm(id, stream);
        while (stream.left_to_flush > 0 && may_read(stream)) read_once(id, stream);
    }
    // Only here, so that no handler outlives its stream.
    std::erase_if(streams_, [](const auto& entry) {
        const Stream& stream = entry.second;
        return !stream.is_reading && !stream.is_writing && stream.taken == stream.sent;
    });
    for (auto& entry : streams_) {
        const int descriptor = entry.second.descriptor.get();
        if (!entry.second.unwritten.empty())
            poller.on_writable(descriptor, [this, &entry] { write_once(entry.first, entry.second); });
        if (entry.second.is_writing && entry.second.confirmed < entry.second.written) {
            // No event tells that a pipe has been read from. The longer it has not, the less often we ask.
            const auto pause = std::clamp<Clock::duration>((Clock::now() - entry.second.written_at) / 2,
                                                           shortest_pause, longest_pause);
            poller.at(Clock::now() + pause, [] {});
        }
        if (!may_read(entry.second)) continue;
        poller.on_readable(descriptor, [this, &entry] {
            if (may_read(entry.second)) read_once(entry.first, entry.second);
        });
    }
}

void Multiplexer::read_once(StreamId id, Stream& stream) {
    Block block;
    const size_t room = std::min<size_t>(block.size(), window - (stream.sent - stream.taken));
    ssize_t count = stream.is_peeking() ? peek(stream.descriptor.get(), block)
                                        : read(stream.descriptor.get(), block.data(), room);
    const int error = errno;
    if (count == 0 && stream.use == Use::terminal && !has_hung_up(stream.descriptor.get())) {
        block[count++] = CEOF;  // see set_line_mode
    }
    if (count > 0) {
        link_.send({FrameKind::data, id, {block.data(), static_cast<size_t>(count)}});
        if (stream.is_peeking()) stream.peeked = count;
        stream.sent += count;
    } else if (count == 0 || error != EAGAIN) {
        stop_reading(id, stream, count < 0 && stream.use == Use::socket);
    }
    if (stream.left_to_flush == 0) return;
    stream.left_to_flush -= count > 0 ? std::min<size_t>(count, stream.left_to_flush) : stream.left_to_flush;
    stream.flush_mark = stream.sent;
}

void Multiplexer::write_once(StreamId id, Stream& stream) {
    if (!stream.is_writing) return;
    const int descriptor = stream.descriptor.get();
    if (!stream.unwritten.empty()) {
        const ssize_t written = write(descriptor, stream.unwritten.data(), stream.unwritten.size());
        if (written < 0 && (errno != EAGAIN || (stream.use == Use::terminal && has_hung_up(descriptor))))
            return stop_writing(id, stream);
        if (written <= 0) return;
        stream.unwritten.erase(0, written);
        stream.written += written;
        stream.written_at = Clock::now();
        confirm(id, stream);
    }
    if (!stream.has_heard_end || !stream.unwritten.empty()) return;
    stream.is_writing = false;
    if (stream.use != Use::socket) return;
    const linger abruptly{.l_onoff = 1, .l_linger = 0};
    if (stream.was_reset) {
        setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
    } else {
        shutdown(descriptor, SHUT_WR);
    }
}

void Multiplexer::confirm(StreamId id, Stream& stream) {
    if (stream.confirmed == stream.written) return;
    int unread = 0;
    if (stream.use == Use::feed && stream.written < exact_input)
        ioctl(stream.descriptor.get(), FIONREAD, &unread);
    // The command can open its pipe anew, and add to it.
    if (stream.confirmed + unread >= stream.written) return;
    const auto count = static_cast<uint32_t>(stream.written - unread - stream.confirmed);
    stream.confirmed += count;
    link_.send({FrameKind::taken, id, bytes_of(count)});
}

void Multiplexer::end_feed(StreamId id) {
    const auto found = streams_.find(id);
    if (found != streams_.end() && found->second.is_writing) stop_writing(id, found->second);
}

void Multiplexer::stop_reading(StreamId id, Stream& stream, bool is_reset) {
    stream.is_reading = false;
    link_.send({FrameKind::end, id, is_reset ? reset_mark : ""});
    // Only a socket can be half closed.
    if (stream.is_writing && (is_reset || stream.use == Use::terminal)) stop_writing(id, stream);
}

/// The other side closes its descriptor, and so the writer there gets the SIGPIPE that it would have had.
void Multiplexer::stop_writing(StreamId id, Stream& stream) {
    confirm(id, stream);
    stream.is_writing = false;
    stream.unwritten.clear();
    link_.send({FrameKind::refuse, id});
}

void Multiplexer::begin_flush(StreamId id) {
    const auto found = streams_.find(id);
    if (found == streams_.end()) return;
    Stream& stream = found->second;
    stream.flush_mark = stream.sent;
    // A bound, since a process in the background may never stop writing.
    stream.left_to_flush = std::max(fcntl(stream.descriptor.get(), F_GETPIPE_SZ), smallest_flush);
}

bool Multiplexer::is_flushed(StreamId id) const {
    const auto found = streams_.find(id);
    if (found == streams_.end()) return true;
    const Stream& stream = found->second;
    return (stream.left_to_flush == 0 || !stream.is_reading) && stream.taken >= stream.flush_mark;
}

}  // namespace agentbox::guest
