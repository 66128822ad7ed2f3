#include "service/command/remote_command.hpp"

#include <sys/wait.h>

#include "service/command/file_errors.hpp"
#include "service/command/inheritance.hpp"
#include "service/control/registry.hpp"
#include "supervisor/interactive.hpp"
#include "sys/notice.hpp"

namespace agentbox::service {
namespace {

using namespace protocol;
using namespace std::chrono_literals;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr auto patience_with_client = 2s;
constexpr auto patience_with_a_kill = 30s;
constexpr auto patience_with_a_reader = 5s;

}  // namespace

RemoteCommand::RemoteCommand(control::Link client, control::Exec request, std::vector<Fd> streams,
                             Result result)
    : client_(std::move(client)),
      request_(std::move(request)),
      streams_(std::move(streams)),
      result_(std::move(result)) {
    result_.is_reported = request_.is_reported;
}

void RemoteCommand::introduce_to(AuditTrail& audit) const {
    audit.introduce(result_.id, {peer_of(client_.descriptor()).pid, request_.callers_folder,
                                 request_.callers_variables, request_.settings});
}

bool RemoteCommand::start(Supervisor& supervisor, JobId job, Terms terms,
                          const std::function<void(Poller&)>& meanwhile) {
    Spawn spawn = request_.spawn;
    if (std::count(spawn.streams.begin(), spawn.streams.end(), Stream::passed) != std::ssize(streams_))
        fail("cannot receive the command's streams; raise 'ulimit -n' before the sandbox is started");
    if (!supervisor.admit(command(), terms.folder, result_, meanwhile)) return false;
    if (supervisor.is_ending() || supervisor.is_over()) fail("the sandbox has ended");
    if (is_abandoned_) fail("the caller left before the command started");

    spawn.environment = std::move(terms.environment);
    spawn.folder = terms.folder.str();
    if (is_interactive_shell(spawn)) mark_prompt(spawn, supervisor.plan());
    spawn.job = job_ = job;
    spawn.own_limits = terms.own_limits;
    if (spawn.inherited) fit_to_sandbox(*spawn.inherited, supervisor.plan(), result_);
    awaits_terminal_ = spawn.with_terminal;
    supervisor.spawn(std::move(spawn), numbers_of(streams_));
    streams_.clear();
    supervisor_ = &supervisor;
    limits_ = terms.limits;
    folder_ = terms.folder;
    const Limits own = terms.own_limits.value_or(Limits());
    if (job != sole_job) usage_.emplace(supervisor, own.memory);
    if (own.memory || own.cpu_time)
        result_.degraded.emplace_back(
            "limits: this command's own limit is polled, and it can overshoot that");
    started_at_ = Clock::now();
    client_.post(control::Started{limits_.timeout, limits_.output});
    return true;
}

void RemoteCommand::watch(Poller& poller) {
    client_.watch_backlog(poller);
    if (!is_abandoned_) poller.on_readable(client_.descriptor(), [this] { listen(); });
    if (!has_started() || is_emptied_ || supervisor_->is_ending()) return;
    if (usage_ && !has_ended_) {
        usage_->follow_sandbox();
        if (usage_->limit()) take_usage();
    }
    if (killed_at_) {
        // What cannot be killed alone must not outlive its limit either.
        poller.at(*killed_at_ + patience_with_a_kill, [this] { supervisor_->end(); });
    } else if (limits_.timeout && !has_ended_) {
        // The client keeps the time, unless it has been stopped.
        poller.at(started_at_ + *limits_.timeout + grace_after_term + patience_with_client, [this] {
            if (!has_ended_) kill({.limit = Reason::timeout});
        });
    }
}

void RemoteCommand::listen() {
    try {
        while (auto received = client_.receive()) {
            early_delivery_.reset();
            if (auto* complaints = std::get_if<control::Complaints>(&received->message))
                complaints_ = std::move(complaints->lines);
            if (const auto* drained = std::get_if<control::Drained>(&received->message)) {
                early_delivery_ = drained->delivery;
            } else if (const auto* signal = std::get_if<Signal>(&received->message)) {
                if (has_started()) supervisor_->signal({signal->number, signal->audience, job_});
            } else if (const auto* order = std::get_if<control::Kill>(&received->message)) {
                kill(order->cause);
            } else if (const auto* delivered = std::get_if<control::Delivered>(&received->message)) {
                streams_ = std::move(received->descriptors);
                if (delivery_.emplace(delivered->delivery).limit) kill(*delivery_);
            }
        }
        if (!client_.has_ended()) return;
    } catch (const Error& error) {
        tell(error.what());
    }
    is_abandoned_ = true;
    if (!delivery_) kill(delivery_.emplace(Delivery{.aborted_by = SIGKILL, .is_truncated = true}));
}

void RemoteCommand::kill(const Delivery& cause) {
    if (!has_started()) {
        is_abandoned_ = true;
        return;
    }
    if (killed_at_) return;
    killed_at_ = Clock::now();
    if (!ending_.limit) ending_.limit = cause.limit;
    if (job_ == sole_job) return supervisor_->end(cause);
    supervisor_->end_job(job_);
}

void RemoteCommand::hear(Channel::Received received) {
    Message& message = received.message;
    if (const auto* emptied = std::get_if<Emptied>(&message)) {
        is_emptied_ = true;
        if (usage_ && killed_at_) {
            usage_->hear(*emptied);
            take_usage();
        }
    }
    if (has_ended_) return;
    if (std::holds_alternative<TerminalOpened>(message)) {
        if (std::exchange(awaits_terminal_, false)) pass_on_terminal(received.descriptors);
        return;
    }
    if (const auto* waited = std::get_if<Waited>(&message)) {
        if (WIFSTOPPED(waited->status)) {
            if (!supervisor_->is_paused()) client_.post_unless_behind(control::Suspended{});
            return;
        }
        ending_.wait_status = waited->status;
        if (usage_) {
            usage_->hear(*waited);
            take_usage();
        }
    }
    if (const auto* failure = std::get_if<ExecFailed>(&message)) ending_.exec_failure = *failure;
    if (auto* failure = std::get_if<SetupFailed>(&message)) setup_failure_ = std::move(*failure);
    note_end();
}

void RemoteCommand::take_usage() {
    result_.usage.cpu_ms = Milliseconds(usage_->cpu_time()).count();
    result_.usage.peak_memory_bytes = usage_->peak_memory();
    ending_.broke_own_limit = usage_->broke_own_limit();
    ending_.reached_own_pids = usage_->reached_own_pids();
    if (usage_->limit()) kill({.limit = usage_->limit()});
}

/// A failure is this command's alone. Its client hangs up at the refusal, which kills it.
void RemoteCommand::pass_on_terminal(const std::vector<Fd>& descriptors) {
    try {
        client_.post(TerminalOpened{}, numbers_of(descriptors));
    } catch (const SystemError& error) {
        client_.post(control::Refused{error.what()});
    }
}

void RemoteCommand::note_end() {
    if (std::exchange(has_ended_, true)) return;
    result_.usage.wall_ms = Milliseconds(Clock::now() - started_at_).count();
    // One job among several is answered at once, and then this would only wake the client in vain.
    if (job_ == sole_job || !awaits_verdict()) return client_.post(control::Ended{});
    if (!delivery_) delivery_ = early_delivery_;  // for good, since an untold client sends no other
}

void RemoteCommand::note_sandbox_ended() {
    is_emptied_ = true;
    note_end();
}

void RemoteCommand::explain_complaints(const Policy& policy, const Host& host) {
    if (complaints_.empty()) return;
    has_named_paths_ = explain_file_errors(
        complaints_, folder_, {policy, host, supervisor_->plan(), supervisor_->services().additions()},
        result_);
}

void RemoteCommand::judge(const Ending& ending) {
    try {
        if (setup_failure_) setup_failure_->rethrow();
    } catch (const Error& error) {
        const bool is_full = setup_failure_->error == EAGAIN;
        return refuse(is_full ? Error(fmt::format("{}; the sandbox is at its limit of --pids", error.what()))
                              : error);
    }
    Delivery delivery = delivery_.value_or(early_delivery_.value_or(Delivery{.is_truncated = true}));
    if (has_named_paths_) delivery.mentions_read_only = false;  // which would bring a general hint
    // The whole sandbox ended at a limit, and init had no time to say what this command had used.
    if (usage_ && !ending.wait_status && supervisor_->ending().limit) {
        result_.usage.cpu_ms = Milliseconds(usage_->sandbox_cpu_time()).count();
        result_.usage.peak_memory_bytes = supervisor_->consumption().peak_memory;
    }
    supervisor_->judge(ending, delivery, limits_, command().front(), result_);
}

void RemoteCommand::refuse(const std::exception& error) {
    set_refused(result_, error);
    notice(error.what());
}

control::Link RemoteCommand::answer() && {
    client_.post(control::Outcome{std::move(result_)});
    return std::move(client_);
}

void ClosingLinks::add(control::Link link) {
    if (link.backlog() > 0) links_.push_back(std::move(link));
}

void ClosingLinks::watch(Poller& poller) {
    links_.remove_if([](const control::Link& link) { return link.backlog() == 0; });
    for (control::Link& link : links_) link.watch_backlog(poller);
}

void ClosingLinks::finish() {
    const auto last_moment = Clock::now() + patience_with_a_reader;
    for (Poller poller; Clock::now() < last_moment; poller.wait()) {
        watch(poller);
        if (links_.empty()) return;
        poller.at(last_moment, [] {});
    }
}

}  // namespace agentbox::service
