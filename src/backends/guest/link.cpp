#include "backends/guest/link.hpp"

#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox::guest {
namespace {

constexpr size_t congested_backlog = size_t{256} << 10;
// Far above any command line. Only an end that asks for answers and never reads them gets here.
constexpr size_t largest_backlog = size_t{32} << 20;

}  // namespace

Link::Link(Fd stream, size_t largest_message)
    : stream_(std::move(stream)), largest_message_(largest_message) {
    set_nonblocking(stream_.get());
}

void Link::send(const Frame& frame) {
    if (unsent_.size() > largest_backlog) fail("the guest has stopped reading");
    append_frame(unsent_, frame);
}

void Link::send_message(const protocol::Message& message) {
    const std::string encoded = protocol::encode(message);
    std::string_view rest = encoded;
    for (; rest.size() > largest_payload; rest.remove_prefix(largest_payload))
        send({FrameKind::message, 0, rest.substr(0, largest_payload)});
    send({FrameKind::deliver, 0, rest});
}

std::optional<protocol::Message> Link::assemble(const Frame& frame) {
    require_well_formed(message_.size() + frame.payload.size() <= largest_message_);
    message_ += frame.payload;
    if (frame.kind != FrameKind::deliver) return std::nullopt;
    return protocol::decode(std::exchange(message_, {}));
}

bool Link::is_congested() const {
    return unsent_.size() >= congested_backlog;
}

void Link::watch_output(Poller& poller) {
    const bool was_congested = is_congested();
    write_some();
    // Those who held back in this turn need another.
    if (!unsent_.empty() || was_congested) poller.on_writable(stream_.get(), [this] { write_some(); });
}

void Link::watch_input(Poller& poller, Handler handler) {
    if (has_ended_) return;
    poller.on_readable(stream_.get(), [this, handler = std::move(handler)] { read_some(handler); });
}

void Link::write_some() {
    if (unsent_.empty()) return;
    const ssize_t written = write(stream_.get(), unsent_.data(), unsent_.size());
    if (written >= 0) unsent_.erase(0, written);
    // What the other end said before it left is still to be read.
    if (written < 0 && errno != EAGAIN) unsent_.clear();
}

void Link::read_some(const Handler& handler) {
    std::array<char, 2 * largest_payload> block;
    const ssize_t count = read(stream_.get(), block.data(), block.size());
    has_ended_ = count == 0 || (count < 0 && errno != EAGAIN);
    if (count <= 0) return;
    unread_.append(block.data(), count);
    std::string_view rest = unread_;
    while (const auto frame = take_frame(rest)) handler(*frame);
    unread_.erase(0, unread_.size() - rest.size());
}

}  // namespace agentbox::guest
