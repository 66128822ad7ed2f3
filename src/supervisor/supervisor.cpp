#include "supervisor/supervisor.hpp"

#include <sys/wait.h>

#include <cstring>

namespace agentbox {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

constexpr auto grace_after_term = 1s;
constexpr auto patience_with_init = 5000ms;
constexpr auto patience_past_a_limit = 250ms;

Fd only_descriptor(std::vector<Fd>& descriptors) {
    if (descriptors.size() != 1) fail("cannot receive a descriptor from the sandbox; raise 'ulimit -n'");
    return std::move(descriptors.front());
}

bool ends_a_process(int signal) {
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

/// Under nohup, for one.
bool is_ignored(int signal) {
    struct sigaction action {};
    return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Supervisor::Supervisor(Sandbox& sandbox, const Plan& plan, const Cgroup* cgroup, const Features& features,
                       const SignalInbox& signals, StreamChoice choice, Result& result)
    : plan_(plan),
      cgroup_(cgroup),
      features_(features),
      signals_(signals),
      result_(result),
      sandbox_(sandbox),
      streams_(plan, choice, result) {}

void Supervisor::run(const std::vector<std::string>& command) {
    // Sent ahead: init reads it only once every wall stands.
    Spawn spawn{command, plan_.environment, plan_.start_folder.str()};
    spawn.ends_sandbox = !plan_.host_scratch;  // a host folder must be measured before init removes it
    const std::vector<int> descriptors = streams_.describe(spawn);
    sandbox_.channel().send(std::move(spawn), descriptors);
    streams_.close_inner_ends();

    const auto is_over = [&] {
        return totals_ || sandbox_.channel().has_ended() || (give_up_at_ && Clock::now() >= *give_up_at_);
    };
    for (Wakeups wakeups; !is_over(); check_limits()) {
        watch(wakeups);
        wakeups.wait();
    }
    broker_.reset();  // from here on, every call that it would have answered fails
    if (!totals_) sandbox_.kill_and_wait();
    // A cgroup must be empty to be removed, and a failed set-up may be tried again.
    if (totals_ && cgroup_ == nullptr && !setup_failure_) sandbox_.leave_to_exit();

    if (setup_failure_ && setup_failure_->error == 0) throw Error(setup_failure_->step);
    if (setup_failure_) throw SystemError(setup_failure_->step, setup_failure_->error, setup_failure_->path);
    if (!is_ready_ && !ending_.aborted_by && !ending_.limit) {
        fail("the sandbox was killed while it was being set up; if the workspace is copied, raise --memory");
    }
    record_usage();
    drain_output();
    give_verdict(ending_, monitor_ ? monitor_->consumption() : Consumption(), plan_, command.front(),
                 result_);
    if (streams_.write_error() != 0 && result_.exit_code == 0) result_.exit_code = exit_code::undelivered;
    if (!is_ready_) return;
    for (const auto& feature : features_) feature->report(result_);
    for (const auto& feature : features_) feature->finish(result_);
}

void Supervisor::watch(Wakeups& wakeups) {
    wakeups.on_readable(sandbox_.channel().descriptor(), [this] {
        while (auto received = sandbox_.channel().receive()) hear(std::move(*received));
    });
    wakeups.on_readable(signals_.descriptor(), [this] {
        while (const auto number = signals_.next()) on_signal(*number);
    });
    if (broker_ && is_ready_) wakeups.on_readable(broker_->descriptor(), [this] { broker_->answer(); });
    if (give_up_at_) return wakeups.at(*give_up_at_, [] {});

    if (kill_at_) {
        wakeups.at(*kill_at_, [this] { end_sandbox(); });
    } else if (const auto& timeout = plan_.limits.wanted.timeout) {
        wakeups.at(start_ + *timeout, [this] { on_timeout(); });
    }
    if (!is_ready_) return;
    streams_.watch_input(wakeups);
    streams_.watch_output(wakeups);
    monitor_->watch(wakeups);
    for (const auto& feature : features_) feature->watch(wakeups);
}

void Supervisor::hear(Channel::Received received) {
    Message& message = received.message;
    if (const auto* ready = std::get_if<Ready>(&message); ready != nullptr && !is_ready_) {
        on_ready(*ready, std::move(received.descriptors));
    } else if (std::holds_alternative<Listening>(message) && !broker_) {
        const Broker::Quotas quotas{
            [this](pid_t thread) { return !give_up_at_ && monitor_->may_fork(thread); },
            [this] { return monitor_->may_create_file(); }};
        broker_.emplace(only_descriptor(received.descriptors), plan_, sandbox_.init_pid(), quotas);
    } else if (std::holds_alternative<TerminalOpened>(message)) {
        streams_.connect_terminal(only_descriptor(received.descriptors));
    } else if (auto* failure = std::get_if<SetupFailed>(&message)) {
        setup_failure_ = std::move(*failure);
        end_sandbox();
    } else if (const auto* exec_failure = std::get_if<ExecFailed>(&message)) {
        ending_.exec_failure = *exec_failure;
        end_sandbox();
    } else if (const auto* waited = std::get_if<Waited>(&message)) {
        if (WIFSTOPPED(waited->status)) return on_stopped();
        ending_.wait_status = waited->status;
        end_sandbox();
    } else if (const auto* totals = std::get_if<Emptied>(&message)) {
        totals_ = *totals;
    } else {
        fail("the sandbox's init sent a message out of turn");
    }
}

void Supervisor::on_ready(const Ready& ready, std::vector<Fd> descriptors) {
    sandbox_.accept(ready, std::move(descriptors));
    Handles& handles = sandbox_.handles();
    monitor_.emplace(plan_, sandbox_.init_pid(), cgroup_, handles.scratch.get(), handles.ipc_tables);
    is_ready_ = true;
    result_.layers = {plan_.has_namespaces(), plan_.landlock.abi, true, cgroup_ != nullptr};
    for (const auto& feature : features_) feature->attach(handles, *this);
}

/// While we are stopped nobody watches the limits, so only the user can stop us, and everything stops too.
void Supervisor::on_stopped() {
    Terminal* terminal = streams_.terminal();
    const bool by_key = terminal != nullptr && terminal->take_suspend_key();
    const bool by_signal =
        asked_to_suspend_at_ && Clock::now() - *std::exchange(asked_to_suspend_at_, {}) < 5s;
    if (by_key || by_signal) {
        signal(SIGSTOP, Audience::everyone);
        streams_.flush_output();
        if (terminal != nullptr) terminal->release();
        suspend_self(by_key);
        signal(SIGCONT, Audience::everyone);
    } else if (terminal != nullptr && terminal->takes_keys()) {
        signal(SIGCONT, Audience::group);  // or the user would face a dead keyboard
    }
}

void Supervisor::on_signal(int number) {
    if (number == SIGWINCH && streams_.terminal() != nullptr) return streams_.terminal()->copy_size();
    if (number == SIGTSTP) asked_to_suspend_at_ = Clock::now();
    if (ends_a_process(number) && !is_ready_ && !is_ignored(number)) {
        ending_.aborted_by = number;
        return end_sandbox();
    }
    // These come to a whole job from a terminal or a supervisor. The others are a program's own business.
    const bool is_for_job = ends_a_process(number) || number == SIGTSTP || number == SIGCONT;
    signal(number, is_for_job ? Audience::group : Audience::command);
    if (ends_a_process(number)) signal(SIGCONT, Audience::group);
}

void Supervisor::on_timeout() {
    if (give_up_at_) return;
    ending_.limit = Reason::timeout;
    if (!is_ready_) return end_sandbox();
    signal(SIGTERM, Audience::everyone);
    signal(SIGCONT, Audience::everyone);
    kill_at_ = Clock::now() + grace_after_term;
}

void Supervisor::check_limits() {
    std::optional<Reason> broken;
    if (streams_.budget().is_exceeded) broken = Reason::output;
    if (monitor_ && monitor_->consumption().broke_cpu_time) broken = Reason::cpu_time;
    if (monitor_ && monitor_->consumption().broke_memory) broken = Reason::memory;
    if (broken) end_run(*broken);
}

void Supervisor::end_run(Reason reason) {
    if (!ending_.limit) ending_.limit = reason;
    end_sandbox();
}

void Supervisor::signal(int number, Audience audience) {
    // Init could be too busy to read, and we must never wait for it.
    pollfd writable{sandbox_.channel().descriptor(), POLLOUT, 0};
    if (!give_up_at_ && poll(&writable, 1, 0) > 0) sandbox_.channel().send(Signal{number, audience});
}

void Supervisor::end_sandbox() {
    if (give_up_at_) return;
    // A set-up that is under way would start the command before it saw the hang-up.
    const bool is_urgent = ending_.limit && plan_.has_namespaces();  // killing init then kills the rest
    give_up_at_ = Clock::now() + (!is_ready_ ? 0ms : is_urgent ? patience_past_a_limit : patience_with_init);
    // Before the hang-up, a host folder still exists to be measured.
    if (monitor_ && plan_.host_scratch) monitor_->note_command_ended();
    sandbox_.hang_up();
    if (monitor_ && !plan_.host_scratch) monitor_->note_command_ended();
}

void Supervisor::record_usage() {
    using Milliseconds = std::chrono::duration<double, std::milli>;
    result_.usage.wall_ms = Milliseconds(Clock::now() - start_).count();
    if (!monitor_) return;
    const Emptied totals = totals_.value_or(Emptied());
    monitor_->note_totals(std::chrono::microseconds(totals.cpu_microseconds), totals.largest_process_bytes,
                          totals.processes_killed);
    result_.usage.cpu_ms = Milliseconds(monitor_->consumption().cpu_time).count();
    result_.usage.peak_memory_bytes = monitor_->consumption().peak_memory;
}

void Supervisor::drain_output() {
    // A command that ended by itself has all its output delivered, however slow the reader.
    const auto last_moment =
        ending_.limit == Reason::timeout ? Clock::now() + grace_after_term : Clock::time_point::max();
    bool is_abandoned = false;
    streams_.drain();
    for (Wakeups wakeups; !streams_.is_drained() && !is_abandoned; wakeups.wait()) {
        streams_.watch_output(wakeups);
        wakeups.at(last_moment, [&] { is_abandoned = true; });
        wakeups.on_readable(signals_.descriptor(),
                            [&] { is_abandoned = ends_a_process(signals_.next().value_or(0)); });
    }
    if (Terminal* terminal = streams_.terminal()) terminal->release();
    check_limits();
    result_.usage.output_bytes = streams_.budget().used;
    result_.truncated = streams_.budget().is_truncated || is_abandoned;
    if (const int error = streams_.write_error(); error != 0) {
        result_.truncated = true;
        notice(result_.error.emplace(
            fmt::format("cannot write the command's output: {}", std::strerror(error))));
    }
}

}  // namespace agentbox
