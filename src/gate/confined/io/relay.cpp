#include "gate/confined/io/relay.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t most_pipes = 16;
constexpr int pipe_size = 1 << 20;

enum class Progress { more, source_ended, sink_gone };

Task<Progress> copy_some(Stream& from, Stream& to) {
    const std::string bytes = co_await from.read();
    if (bytes.empty()) co_return Progress::source_ended;
    try {
        co_await to.write(bytes);
    } catch (const Disconnected&) {
        co_return Progress::sink_gone;
    }
    co_return Progress::more;
}

Task<bool> drain(const Pipe& pipe, size_t count, Socket& to) {
    while (count > 0) {
        const Attempt sent = to.try_splice(Direction::write, pipe.read.get(), count);
        count -= sent.count;
        if (sent.outcome == Attempt::needs_write) {
            co_await to.wait_after(sent);
        } else if (sent.outcome != Attempt::moved) {
            co_return false;
        }
    }
    co_return true;
}

Task<Progress> splice_some(PipePool& pipes, Pipe pipe, Socket& from, Socket& to) {
    Attempt received = from.try_splice(Direction::read, pipe.write.get(), pipe_size);
    const bool drained = co_await drain(pipe, received.count, to);
    pipes.give_back(std::move(pipe), drained);
    if (!drained) co_return Progress::sink_gone;
    if (received.outcome == Attempt::ended) co_return Progress::source_ended;
    // splice stops short at TCP's urgent byte, which only a plain read gets past.
    if (received.outcome == Attempt::needs_read && !from.is_quiet()) co_return co_await copy_some(from, to);
    // Waiting even after a success gives the other connections their turn.
    if (received.outcome == Attempt::moved) received.outcome = Attempt::needs_read;
    co_await from.wait_after(received);
    co_return Progress::more;
}

}  // namespace

std::optional<Pipe> PipePool::borrow() {
    if (lent_ == most_pipes) return std::nullopt;
    if (idle_.empty()) {
        idle_.push_back(make_pipe());
        fcntl(idle_.back().write.get(), F_SETPIPE_SZ, pipe_size);  // a smaller one is merely slower
    }
    Pipe pipe = std::move(idle_.back());
    idle_.pop_back();
    ++lent_;
    return pipe;
}

void PipePool::give_back(Pipe pipe, bool is_empty) {
    --lent_;
    if (is_empty) idle_.push_back(std::move(pipe));
}

Task<> pump(PipePool& pipes, Stream& from, Stream& to) {
    const bool both_plain = &from == &from.socket() && &to == &to.socket();
    Progress progress = Progress::more;
    while (progress == Progress::more) {
        std::optional<Pipe> pipe;
        if (both_plain && !from.has_unread()) pipe = pipes.borrow();
        if (pipe) {
            progress = co_await splice_some(pipes, std::move(*pipe), from.socket(), to.socket());
        } else {
            progress = co_await copy_some(from, to);
        }
    }
    // A sink that is gone may have sent its last words, so the other direction is left to end by itself.
    if (progress == Progress::source_ended) co_await to.close_write();
}

Task<> relay(Session& session, PipePool& pipes, Stream& one, Stream& other) {
    const std::function<void()> cut = [&session] { session.cut(); };
    co_await session.loop.both(pump(pipes, one, other), pump(pipes, other, one), cut);
}

}  // namespace agentbox::gate
