#include "backends/guest/multiplexer.hpp"

#include <sys/socket.h>

#include "sys/files.hpp"

namespace agentbox::guest {
namespace {

constexpr size_t window = 2 * largest_payload;
/// More than a pseudo-terminal holds.
constexpr int smallest_flush = 128 << 10;
/// In an `end` frame: the connection broke, which its reader must not take for a proper end.
constexpr std::string_view reset_mark = "r";

bool has_hung_up(int descriptor) {
    pollfd state{descriptor, POLLIN, 0};
    return poll(&state, 1, 0) > 0 && (state.revents & (POLLHUP | POLLERR)) != 0;
}

}  // namespace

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
                    .is_reading = use != Use::write,
                    .is_writing = use != Use::read};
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
    return stream.is_reading && stream.sent - stream.taken < window && !link_.is_congested();
}

void Multiplexer::watch(Poller& poller) {
    // A descriptor that has nothing to say never wakes us, so a flush must ask.
    for (auto& [id, stream] : streams_) {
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
        if (!may_read(entry.second)) continue;
        poller.on_readable(descriptor, [this, &entry] {
            if (may_read(entry.second)) read_once(entry.first, entry.second);
        });
    }
}

void Multiplexer::read_once(StreamId id, Stream& stream) {
    std::array<char, largest_payload> block;
    const size_t room = std::min<size_t>(block.size(), window - (stream.sent - stream.taken));
    ssize_t count = read(stream.descriptor.get(), block.data(), room);
    const int error = errno;
    if (count == 0 && stream.use == Use::terminal && !has_hung_up(stream.descriptor.get())) {
        block[count++] = CEOF;  // see set_line_mode
    }
    if (count > 0) {
        link_.send({FrameKind::data, id, {block.data(), static_cast<size_t>(count)}});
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
        link_.send({FrameKind::taken, id, bytes_of(static_cast<uint32_t>(written))});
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

void Multiplexer::stop_reading(StreamId id, Stream& stream, bool is_reset) {
    stream.is_reading = false;
    link_.send({FrameKind::end, id, is_reset ? reset_mark : ""});
    // Only a socket can be half closed.
    if (stream.is_writing && (is_reset || stream.use == Use::terminal)) stop_writing(id, stream);
}

/// The other side closes its descriptor, and so the writer there gets the SIGPIPE that it would have had.
void Multiplexer::stop_writing(StreamId id, Stream& stream) {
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
