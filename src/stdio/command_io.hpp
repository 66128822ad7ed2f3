#pragma once

#include "lifecycle/delivery.hpp"
#include "stdio/signals.hpp"
#include "stdio/streams.hpp"

namespace agentbox {

/// One command's life, on the caller's side: streams, terminal, signals, timeout and output limit.
/// It is in the supervisor's process for `run`, and in a process of its own for `exec`.
class CommandIo {
public:
    /// The way to the command.
    class Control {
    public:
        virtual ~Control() = default;
        virtual void signal(int number, protocol::Audience audience) = 0;
        /// Kills it, and all that it has started.
        virtual void kill(const Delivery& cause) = 0;
        virtual bool has_ended() const = 0;
    };

    /// `signals` may be null. Captured output goes into `result`.
    CommandIo(Control& control, const SignalInbox* signals, const StreamChoice& choice, Result& result);

    Streams& streams() { return streams_; }
    void start_clock(Limit<Duration> timeout);
    /// A person is typing, and is told shortly before a limit ends that. Comes before the clock starts.
    void warn_of_limits() { warns_ = true; }
    /// The command is running, or about to.
    void start_streams(Limit<Bytes> most_output);
    void hear_of_terminal(std::vector<Fd> descriptors);
    void hear_of_stop();
    void release_terminal();

    void watch_streams(Poller& poller);
    void watch_signals_and_clock(Poller& poller);
    /// After each turn of the loop.
    void check_output();
    const Delivery& delivery() const { return delivery_; }

    /// The command has ended. Delivers what it wrote.
    const Delivery& finish();
    /// What `finish` will give unless a signal or the timeout comes first. Empty while more output may come.
    std::optional<Delivery> settled_delivery();

private:
    void on_signal(int number);
    void on_timeout();
    void end_abandoned_shell(Poller& poller);
    void warn(std::string_view message);
    void kill();
    void take_stock();

    Control& control_;
    const SignalInbox* signals_;
    Streams streams_;
    Delivery delivery_;
    bool is_running_ = false;
    bool is_killed_ = false;
    bool warns_ = false;
    bool has_warned_of_output_ = false;
    std::optional<Clock::time_point> warning_at_;
    std::optional<Clock::time_point> deadline_;  ///< the timeout, and then the end of its grace
    std::optional<Clock::time_point> asked_to_suspend_at_;
    std::optional<Clock::time_point> hung_up_at_;
};

}  // namespace agentbox
