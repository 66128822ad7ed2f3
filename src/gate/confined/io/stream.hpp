#pragma once

#include <span>

#include "gate/confined/budget.hpp"
#include "gate/confined/failure.hpp"
#include "gate/confined/io/loop.hpp"
#include "gate/confined/supervisor_link.hpp"
#include "gate/shared/socket_address.hpp"

namespace agentbox::gate {

/// The outcome of one non-blocking call.
struct Attempt {
    enum Outcome { moved, needs_read, needs_write, ended, failed };
    Outcome outcome;
    size_t count = 0;
};

class Socket;

/// A two-way stream of bytes: a socket, or TLS over another stream. It holds no buffer while it
/// waits, which is what keeps many connections cheap.
class Stream {
public:
    virtual ~Stream() = default;

    /// Some bytes; none at the end. Throws Disconnected.
    Task<std::string> read();
    /// Throws Disconnected, also at the end.
    Task<std::string> read_exactly(size_t count);
    /// Throws Disconnected.
    Task<> write(std::string_view bytes);
    /// Puts bytes back, to be read first.
    void unread(std::string_view bytes) { put_back_.insert(0, bytes); }
    bool has_unread() const { return !put_back_.empty(); }
    /// True if the peer has neither sent anything nor closed.
    bool is_quiet();
    /// Waits for what `attempt` lacked. Throws Disconnected if it failed.
    Task<> wait_after(Attempt attempt);

    Attempt try_read(std::span<char> space);
    virtual Attempt try_write(std::string_view bytes) = 0;
    /// Tells the peer that nothing follows, and leaves the other direction open.
    virtual Task<> close_write() = 0;
    virtual Socket& socket() = 0;

private:
    virtual Attempt receive(std::span<char> space) = 0;

    std::string put_back_;
};
using StreamPtr = std::unique_ptr<Stream>;

/// One accepted connection and those dialled for it. They grow idle, and are cut, together.
class Session {
public:
    Session(Loop& its_loop, const NetworkJudge& judge) : loop(its_loop), common_judge_(judge) {}
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    /// Closes every socket, which makes the tasks that use them end.
    void cut();
    /// True if the accepted connection has closed, or has at least stopped sending.
    bool client_has_left() const;
    Clock::time_point last_active() const { return last_active_; }
    const NetworkJudge& judge() const { return own_judge_ ? *own_judge_ : common_judge_; }
    /// Allows `target` for this session alone.
    void approve(const Endpoint& target);

    /// Notes a target or an address that it has connected to.
    void reach(const Endpoint& target);

    Loop& loop;
    std::vector<Endpoint> reached;  ///< so that a rule that is added later can cut it

private:
    friend class Socket;
    const NetworkJudge& common_judge_;
    std::unique_ptr<NetworkJudge> own_judge_;
    std::vector<Socket*> sockets_;
    Clock::time_point last_active_ = Clock::now();
    bool is_cut_ = false;
};

class Socket final : public Stream {
public:
    /// Takes a non-blocking socket.
    Socket(Session& session, Fd descriptor);
    ~Socket() override;

    /// Gives 0 or an errno value.
    Task<int> connect(const SocketAddress& address);
    /// From now on its bytes count against `budget`, under the name of `target`.
    void meter(Budget& budget, SupervisorLink& supervisor, std::string target);
    /// Puts it among the connections of the result, under the name that `meter` gave it.
    void count() { traffic_ = supervisor_->count_connection(target_); }
    /// Moves up to `most` bytes from this socket into a pipe, or from a pipe into this socket.
    Attempt try_splice(Direction direction, int pipe, size_t most);
    /// Ends the sending side, and reads for a moment: to close with input unread would reset the
    /// connection, and the peer could lose the last answer.
    Task<> linger();
    /// Returns by `deadline`, and perhaps before anything has come.
    Task<> wait_for_input(Clock::time_point deadline);
    /// True if the peer has closed, or has at least stopped sending.
    bool has_peer_left() const;

    Attempt try_write(std::string_view bytes) override;
    Task<> close_write() override;
    Socket& socket() override { return *this; }
    Pollable& pollable() { return pollable_; }

private:
    friend class Stream;
    Attempt receive(std::span<char> space) override;
    template <typename Call>
    Attempt transfer(Direction direction, size_t wanted, Call call);
    Task<> wait(Direction direction);

    Session& session_;
    Pollable pollable_;
    Budget* budget_ = nullptr;
    SupervisorLink* supervisor_ = nullptr;
    std::string target_;
    std::shared_ptr<Traffic> traffic_;
    std::array<bool, 2> throttled_{};  ///< by Direction
    unsigned reads_ = 0;
};
using SocketPtr = std::unique_ptr<Socket>;

}  // namespace agentbox::gate
