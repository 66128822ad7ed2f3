#include "jobs/jobs.hpp"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "core/base/error.hpp"
#include "core/socket_proxy.hpp"
#include "core/spawn.hpp"
#include "jobs/process_settings.hpp"
#include "jobs/sessions.hpp"
#include "jobs/socket_requests.hpp"
#include "sys/event_loop.hpp"
#include "sys/processes.hpp"

namespace agentbox {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

/// kill(-1) would reach the whole host from anywhere else.
bool is_pid_one() {
    return getpid() == 1;
}

uint64_t cpu_microseconds(const rusage& usage) {
    const auto microseconds = [](const timeval& time) { return time.tv_sec * 1'000'000 + time.tv_usec; };
    return microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
}

uint64_t largest_process_bytes(const rusage& usage) {
    return usage.ru_maxrss * 1024;
}

/// In a reaper, with the job's own limits where the kernel can hold them.
Spec with_own_limits(Spec spec, const Limits& own, size_t other_reapers) {
    Limits& wanted = spec.limits.wanted;
    if (own.open_files) wanted.open_files = own.open_files;
    if (own.file_size) wanted.file_size = own.file_size;
    if (!own.pids) return spec;
    // The kernel counts all.
    const uint64_t with_others =
        *own.pids + count_other_threads() + other_reapers + (SocketProxy::instance != nullptr ? 1 : 0);
    wanted.pids = std::min(with_others, wanted.pids.value_or(with_others));
    spec.limits.pids_by_rlimit = true;
    return spec;
}

}  // namespace

Jobs::Jobs(const Spec& spec, Channel& supervisor, Descriptors descriptors, Spawner spawn)
    : spec_(spec),
      spawn_(std::move(spawn)),
      supervisor_(supervisor),
      socket_requests_(std::move(descriptors.socket_requests)),
      broker_(std::move(descriptors.calls)),
      reapers_(supervisor, std::bind_front(&Jobs::run_reaper, this), std::move(descriptors.oom_score)) {}

void Jobs::serve() {
    sigset_t child_changed;
    sigemptyset(&child_changed);
    sigaddset(&child_changed, SIGCHLD);
    const Fd children(check(signalfd(-1, &child_changed, SFD_CLOEXEC | SFD_NONBLOCK), "watch for children"));
    for (Poller poller; !is_finished(); poller.wait()) {
        broker_.watch(poller);
        reapers_.watch(poller);
        poller.on_readable(supervisor_.descriptor(), [&] {
            while (auto received = supervisor_.receive()) obey(std::move(*received));
        });
        poller.on_readable(children.get(), [&] {
            signalfd_siginfo unused{};
            if (read(children.get(), &unused, sizeof unused) > 0) reap();
        });
        poller.on_readable(socket_requests_.get(), [&] {
            if (!serve_socket_request(socket_requests_.get())) socket_requests_.reset();
        });
        // A timer can be set to deliver SIGCONT, so stopping once is not enough.
        if (is_paused_) poller.at(Clock::now() + 20ms, [&] { signal_everyone(is_paused_ ? SIGSTOP : 0); });
    }
    broker_.stop();
    reapers_.dismiss_waiting();  // or it would count as one of the command's
}

bool Jobs::is_finished() const {
    if (supervisor_.has_ended()) return true;
    return job_ == sole_job ? ends_with_command_ && !command_ : !has_children_;
}

void Jobs::obey(Channel::Received received) {
    const JobId job = job_of(received.message);
    if (const auto* spawn = std::get_if<Spawn>(&received.message)) {
        if (job == sole_job) return start(*spawn, received.descriptors);
        has_started_command_ = true;
        reapers_.start(std::move(received));
    } else if (const auto* signal = std::get_if<Signal>(&received.message)) {
        if (job == job_) return deliver(*signal);
        reapers_.pass_on(*signal);
    } else if (std::holds_alternative<EndJob>(received.message)) {
        reapers_.end(job);
    } else if (std::holds_alternative<Prefork>(received.message)) {
        reapers_.fork_ahead();
    } else if (const auto* request = std::get_if<FreeMemory>(&received.message)) {
        reapers_.free_memory(*request);
    }
}

void Jobs::start(const Spawn& request, const std::vector<Fd>& streams) {
    job_ = request.job;
    const BeforeExec inherit = [&](int /*terminal*/) {
        if (request.inherited) adopt_process_settings(*request.inherited);
    };
    command_ = spawn_ ? spawn_(spec_, supervisor_, request, streams, inherit)
                      : spawn_command(spec_, supervisor_, request, streams, inherit);
    has_started_command_ = has_children_ = true;
    ends_with_command_ = request.ends_sandbox;
}

/// A reaper's whole life.
void Jobs::run_reaper(Channel& init, Channel::Received& request) {
    socket_requests_.reset();
    broker_ = InitBroker(Fd());
    const Spawn& spawn = std::get<Spawn>(request.message);
    const auto lowered = spawn.own_limits
                             ? std::optional(with_own_limits(spec_, *spawn.own_limits, reapers_.siblings()))
                             : std::nullopt;
    Jobs kept(lowered ? *lowered : spec_, init, {}, spawn_);
    kept.meter_.emplace(getpid());
    kept.start(spawn, request.descriptors);
    request.descriptors.clear();
    kept.serve();
    if (init.has_ended()) kill_all_processes();
}

void Jobs::deliver(const Signal& signal) {
    // A dying process no longer shows its memory.
    if (meter_ && (signal.number == SIGTERM || signal.number == SIGINT || signal.number == SIGHUP))
        meter_->look();
    if (signal.audience == Audience::everyone) {
        is_paused_ = signal.number == SIGSTOP;
        signal_everyone(signal.number);
    } else if (signal.audience == Audience::foreground) {
        if (const pid_t group = tcgetpgrp(STDIN_FILENO); group > 1) kill(-group, signal.number);
    } else if (command_) {
        const bool to_group = signal.audience == Audience::group && getpgid(*command_) == *command_;
        kill(to_group ? -*command_ : *command_, signal.number);
    }
}

void Jobs::signal_everyone(int number) const {
    if (is_pid_one()) {
        kill(-1, number);
        return;
    }
    if (!kernel_has_subreapers()) return signal_session(getpid(), number);
    for (const ProcessEntry& process : descendants_of(getpid())) kill(process.pid, number);
}

void Jobs::reap() {
    // Bounded, so that a stream of dying orphans cannot keep us from the supervisor's orders.
    constexpr int most_at_once = 256;
    int reaped = 0;
    for (; reaped < most_at_once; ++reaped) {
        int status = 0;
        rusage usage{};
        const pid_t child = wait4(-1, &status, __WALL | WNOHANG | WUNTRACED, &usage);
        has_children_ = child >= 0;
        if (child <= 0) break;
        Waited waited{status, job_, cpu_microseconds(usage), largest_process_bytes(usage)};
        reapers_.note_change(child, waited);
        if (child != command_ || (WIFSTOPPED(status) && is_paused_)) continue;
        if (meter_ && !WIFSTOPPED(status)) add_rest_of_job(waited);
        supervisor_.send(waited);
        if (!WIFSTOPPED(status)) command_.reset();
    }
    reapers_.kill_strays();
    if (reaped == most_at_once) kill(getpid(), SIGCHLD);
}

/// The processes that the command did not wait for.
void Jobs::add_rest_of_job(Waited& waited) {
    constexpr auto worth_a_look = 20ms;  // which would slow a shorter command, and find next to nothing
    if (Clock::now() - started_at_ > worth_a_look) meter_->look();
    rusage reaped{};
    getrusage(RUSAGE_CHILDREN, &reaped);
    waited.cpu_microseconds = std::max(cpu_microseconds(reaped), meter_->cpu_microseconds);
    waited.largest_process_bytes = std::max(largest_process_bytes(reaped), meter_->largest_process_bytes);
}

Emptied kill_all_processes() {
    Emptied totals;
    const bool reaches_all = is_pid_one();
    if (reaches_all) kill(-1, SIGKILL);
    for (;;) {
        // Only a child's id cannot be reused under us. Each death makes its children ours.
        const std::vector<pid_t> children =
            reaches_all ? std::vector<pid_t>() : children_of_thread(getpid(), getpid());
        for (const pid_t child : children) {
            // No fork outruns a signal to its group, and every group but ours is the command's.
            if (const pid_t group = getpgid(child); group > 1 && group != getpgrp()) kill(-group, SIGKILL);
            kill(child, SIGKILL);
        }
        if (waitpid(-1, nullptr, __WALL | (reaches_all || !children.empty() ? 0 : WNOHANG)) < 0) break;
        do {
            ++totals.processes_killed;
        } while (waitpid(-1, nullptr, __WALL | WNOHANG) > 0);
    }
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    totals.cpu_microseconds = cpu_microseconds(usage);
    totals.largest_process_bytes = largest_process_bytes(usage);
    return totals;
}

}  // namespace agentbox
