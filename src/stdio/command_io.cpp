#include "stdio/command_io.hpp"

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/notice_holder.hpp"

namespace agentbox {
using protocol::Audience;
using namespace std::chrono_literals;

CommandIo::CommandIo(Control& control, const SignalInbox* signals, const StreamChoice& choice, Result& result)
    : control_(control), signals_(signals), streams_(choice, result) {}

void CommandIo::start_clock(Limit<Duration> timeout) {
    if (timeout) deadline_ = Clock::now() + *timeout;
    if (timeout && warns_) warning_at_ = *deadline_ - std::min<Clock::duration>(*timeout / 4, 1min);
}

void CommandIo::start_streams(Limit<Bytes> most_output) {
    if (most_output) streams_.limit_output(most_output->count);
    is_running_ = true;
}

void CommandIo::hear_of_terminal(std::vector<Fd> descriptors) {
    if (descriptors.size() != 1) fail("cannot receive the command's terminal; raise 'ulimit -n'");
    streams_.connect_terminal(std::move(descriptors.front()));
}

/// While we are stopped nobody watches the limits, so only the user can stop us, and everything stops too.
void CommandIo::hear_of_stop() {
    Terminal* terminal = streams_.terminal();
    const bool by_key = terminal != nullptr && terminal->take_suspend_key();
    const bool by_signal =
        asked_to_suspend_at_ && Clock::now() - *std::exchange(asked_to_suspend_at_, {}) < 5s;
    if (by_key || by_signal) {
        control_.signal(SIGSTOP, Audience::everyone);
        streams_.flush_output();
        release_terminal();
        suspend_self(by_key);
        control_.signal(SIGCONT, Audience::everyone);
    } else if (terminal != nullptr && terminal->takes_keys()) {
        control_.signal(SIGCONT, Audience::group);  // or the user would face a dead keyboard
    }
}

void CommandIo::release_terminal() {
    if (Terminal* terminal = streams_.terminal()) terminal->release();
}

void CommandIo::watch_streams(Poller& poller) {
    if (!is_running_ || is_killed_) return;
    streams_.watch_input(poller);
    streams_.watch_output(poller);
}

void CommandIo::watch_signals_and_clock(Poller& poller) {
    if (signals_ != nullptr) {
        poller.on_readable(signals_->descriptor(), [this] {
            while (const auto number = signals_->next()) on_signal(*number);
        });
    }
    if (deadline_ && !is_killed_) poller.at(*deadline_, [this] { on_timeout(); });
    end_abandoned_shell(poller);
    if (!warning_at_) return;
    poller.at(*warning_at_, [this] {
        const auto left =
            std::chrono::ceil<std::chrono::seconds>(*deadline_ - *std::exchange(warning_at_, {}));
        warn(fmt::format("this shell will be ended in {}s, at its --timeout", left.count()));
    });
}

/// A shell has no timeout, and nobody can type `exit` once the caller's terminal is gone.
void CommandIo::end_abandoned_shell(Poller& poller) {
    const Terminal* terminal = streams_.terminal();
    if (!warns_ || is_killed_ || terminal == nullptr || !terminal->has_hung_up()) return;
    if (!hung_up_at_) {
        hung_up_at_ = Clock::now();
        control_.signal(SIGHUP, Audience::everyone);
    }
    poller.at(*hung_up_at_ + grace_after_term, [this] {
        delivery_.aborted_by = SIGHUP;
        kill();
    });
}

void CommandIo::warn(std::string_view message) {
    streams_.flush_output();
    try_write_all(STDERR_FILENO, "\r\n");  // the cursor is behind a prompt
    notice_at_once(message);               // it would come too late, after an editor has been killed
}

void CommandIo::on_signal(int number) {
    if (number == SIGWINCH && streams_.terminal() != nullptr) return streams_.terminal()->copy_size();
    if (number == SIGTSTP) asked_to_suspend_at_ = Clock::now();
    const bool cancels = ends_a_process(number) && !is_ignored(number);
    delivery_.was_cancelled |= cancels;
    if (cancels && !is_running_) {
        delivery_.aborted_by = number;
        return kill();
    }
    // These come to a whole job from a terminal or a supervisor. The others are a program's own business.
    const bool is_for_job = ends_a_process(number) || number == SIGTSTP || number == SIGCONT;
    control_.signal(number, is_for_job ? Audience::group : Audience::command);
    if (ends_a_process(number)) control_.signal(SIGCONT, Audience::group);
}

void CommandIo::on_timeout() {
    if (control_.has_ended()) return;
    const bool has_had_grace = delivery_.limit.has_value();
    delivery_.limit = Reason::timeout;
    if (has_had_grace || !is_running_) return kill();
    control_.signal(SIGTERM, Audience::everyone);
    control_.signal(SIGCONT, Audience::everyone);
    deadline_ = Clock::now() + grace_after_term;
}

void CommandIo::check_output() {
    const OutputBudget& budget = streams_.budget();
    if (warns_ && budget.limit && budget.used > *budget.limit - *budget.limit / 4 &&
        !std::exchange(has_warned_of_output_, true))
        warn("this shell has used three quarters of its --max-output, and will be ended at that limit");
    if (!budget.is_exceeded) return;
    if (!delivery_.limit) delivery_.limit = Reason::output;
    kill();
}

void CommandIo::kill() {
    if (!std::exchange(is_killed_, true)) control_.kill(delivery_);
}

const Delivery& CommandIo::finish() {
    // A command that ended by itself has all its output delivered, however slow the reader.
    const auto last_moment =
        delivery_.limit == Reason::timeout ? Clock::now() + grace_after_term : Clock::time_point::max();
    bool is_abandoned = false;
    streams_.drain();
    for (Poller poller; !streams_.is_drained() && !is_abandoned; poller.wait()) {
        streams_.watch_output(poller);
        poller.at(last_moment, [&] { is_abandoned = true; });
        if (signals_ == nullptr) continue;
        poller.on_readable(signals_->descriptor(),
                           [&] { is_abandoned = ends_a_process(signals_->next().value_or(0)); });
    }
    release_terminal();
    take_stock();
    delivery_.is_truncated |= is_abandoned;
    return delivery_;
}

std::optional<Delivery> CommandIo::settled_delivery() {
    if (!is_running_ || streams_.terminal() != nullptr || !streams_.is_drained()) return std::nullopt;
    take_stock();
    return delivery_.limit || delivery_.aborted_by ? std::nullopt : std::optional(delivery_);
}

void CommandIo::take_stock() {
    const OutputBudget& budget = streams_.budget();
    if (budget.is_exceeded && !delivery_.limit) delivery_.limit = Reason::output;
    delivery_.output_bytes = budget.used;
    // In a shell, Ctrl-C cancels one line and not the session.
    const Terminal* terminal = streams_.terminal();
    delivery_.was_cancelled |= terminal != nullptr && terminal->was_interrupted() && !warns_;
    // A shell's exit code says nothing of a mistake made long before.
    delivery_.mentions_read_only = streams_.mentions_read_only() && !warns_;
    delivery_.write_error = streams_.write_error();
    delivery_.is_truncated = budget.is_truncated || delivery_.write_error != 0;
}

}  // namespace agentbox
