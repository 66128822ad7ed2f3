#include "gate/confined/io/stream.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "sys/text.hpp"

namespace agentbox::gate {

using namespace std::chrono_literals;

Task<std::string> Stream::read() {
    constexpr unsigned reads_per_turn = 16;    // so that a peer that always has data cannot starve the rest
    static std::array<char, 32 * 1024> space;  // shared: there is one thread, and no wait while it is in use
    Socket& base = socket();
    if (++base.reads_ % reads_per_turn == 0) co_await base.session_.loop.yield();
    for (;;) {
        const Attempt attempt = try_read(space);
        if (attempt.outcome == Attempt::moved || attempt.outcome == Attempt::ended)
            co_return std::string(space.data(), attempt.count);
        co_await wait_after(attempt);
    }
}

Task<std::string> Stream::read_exactly(size_t count) {
    std::string bytes;
    while (bytes.size() < count) {
        const std::string more = co_await read();
        if (more.empty()) throw Disconnected();
        bytes += more;
    }
    unread(std::string_view(bytes).substr(count));
    co_return bytes.substr(0, count);
}

Task<> Stream::write(std::string_view bytes) {
    while (!bytes.empty()) {
        const Attempt attempt = try_write(bytes);
        bytes.remove_prefix(attempt.count);
        if (attempt.outcome != Attempt::moved) co_await wait_after(attempt);
    }
}

bool Stream::is_quiet() {
    std::array<char, 4096> space;
    const Attempt attempt = try_read(space);
    unread({space.data(), attempt.count});
    return attempt.outcome == Attempt::needs_read;
}

Task<> Stream::wait_after(Attempt attempt) {
    if (attempt.outcome == Attempt::needs_read) return socket().wait(Direction::read);
    if (attempt.outcome == Attempt::needs_write) return socket().wait(Direction::write);
    throw Disconnected();
}

Attempt Stream::try_read(std::span<char> space) {
    if (put_back_.empty()) return receive(space);
    const size_t count = put_back_.copy(space.data(), space.size());
    put_back_.erase(0, count);
    if (put_back_.empty()) put_back_.shrink_to_fit();
    return {Attempt::moved, count};
}

bool Session::client_has_left() const {
    return !sockets_.empty() && sockets_.front()->has_peer_left();
}

void Session::approve(const Endpoint& target) {
    if (!judge().judge_connection(target)) return;
    if (!own_judge_) own_judge_ = std::make_unique<NetworkJudge>(common_judge_);
    own_judge_->approve(target);
}

void Session::reach(const Endpoint& target) {
    if (!contains(reached, target)) reached.push_back(target);
}

void Session::cut() {
    is_cut_ = true;
    for (Socket* socket : sockets_) socket->pollable().close();
}

Socket::Socket(Session& session, Fd descriptor)
    : session_(session), pollable_(session.loop, std::move(descriptor)) {
    if (session.is_cut_) throw Disconnected();
    const int on = 1;  // a relay must not add delays of its own
    setsockopt(pollable_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    session.sockets_.push_back(this);
}

Socket::~Socket() {
    std::erase(session_.sockets_, this);
}

Task<int> Socket::connect(const SocketAddress& address) {
    const Limit<Duration> patience = 10s;
    const auto attempt = [&] {
        return ::connect(pollable_.get(), address.get(), address.size()) == 0 ? 0 : errno;
    };
    int error = attempt();
    if (error == EINPROGRESS) error = attempt();  // on loopback it is done by now
    if (error != EALREADY) co_return error;
    const Pollable* ready = co_await pollable_.wait_first(Direction::write, patience);
    co_return ready == nullptr ? ETIMEDOUT : attempt();
}

void Socket::meter(Budget& budget, SupervisorLink& supervisor, std::string target) {
    budget_ = &budget;
    supervisor_ = &supervisor;
    target_ = std::move(target);
}

template <typename Call>
Attempt Socket::transfer(Direction direction, size_t wanted, Call call) {
    const Attempt blocked{direction == Direction::read ? Attempt::needs_read : Attempt::needs_write};
    const Clock::time_point now = Clock::now();
    if (pollable_.get() < 0) return {Attempt::failed};
    if (budget_ != nullptr) {
        if (const Objection spent = budget_->judge_bytes(target_)) {
            supervisor_->record(*spent);
            pollable_.close();
            return {Attempt::failed};
        }
        wanted = budget_->grant(wanted, now);
        throttled_.at(static_cast<size_t>(direction)) = wanted == 0;
        if (wanted == 0) return blocked;
    }
    const ssize_t count = retry_on_eintr([&] { return call(wanted); });
    if (count < 0) return errno == EAGAIN ? blocked : Attempt{Attempt::failed};
    if (count == 0) return {Attempt::ended};
    if (budget_ != nullptr) budget_->spend(count);
    if (traffic_) (direction == Direction::read ? traffic_->received : traffic_->sent) += count;
    session_.last_active_ = now;
    return {Attempt::moved, static_cast<size_t>(count)};
}

Attempt Socket::receive(std::span<char> space) {
    return transfer(Direction::read, space.size(),
                    [&](size_t size) { return recv(pollable_.get(), space.data(), size, 0); });
}

Attempt Socket::try_write(std::string_view bytes) {
    return transfer(Direction::write, bytes.size(),
                    [&](size_t size) { return send(pollable_.get(), bytes.data(), size, MSG_NOSIGNAL); });
}

Attempt Socket::try_splice(Direction direction, int pipe, size_t most) {
    const int from = direction == Direction::read ? pollable_.get() : pipe;
    const int to = direction == Direction::read ? pipe : pollable_.get();
    return transfer(direction, most,
                    [&](size_t size) { return splice(from, nullptr, to, nullptr, size, SPLICE_F_NONBLOCK); });
}

Task<> Socket::wait(Direction direction) {
    if (throttled_.at(static_cast<size_t>(direction))) return session_.loop.sleep(Budget::pause);
    return pollable_.wait(direction);
}

Task<> Socket::wait_for_input(Clock::time_point deadline) {
    if (throttled_.at(static_cast<size_t>(Direction::read))) co_return co_await wait(Direction::read);
    const Limit<Duration> patience = std::chrono::ceil<Duration>(deadline - Clock::now());
    co_await pollable_.wait_first(Direction::read, patience);
}

bool Socket::has_peer_left() const {
    pollfd peer{pollable_.get(), POLLRDHUP, 0};
    return poll(&peer, 1, 0) > 0;
}

Task<> Socket::close_write() {
    shutdown(pollable_.get(), SHUT_WR);
    co_return;
}

Task<> Socket::linger() {
    shutdown(pollable_.get(), SHUT_WR);
    const Limit<Duration> patience = 1s;
    for (const auto deadline = Clock::now() + 5s; Clock::now() < deadline;) {
        const Pollable* ready = co_await pollable_.wait_first(Direction::read, patience);
        if (ready == nullptr) break;
        const std::string dropped = co_await read();
        if (dropped.empty()) break;
    }
}

}  // namespace agentbox::gate
