#include "jobs/reapers.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "core/base/error.hpp"
#include "jobs/sessions.hpp"
#include "sys/files.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace protocol;

bool tells_of_end(const Message& message) {
    const auto* waited = std::get_if<Waited>(&message);
    return (waited != nullptr && !WIFSTOPPED(waited->status)) ||
           std::holds_alternative<ExecFailed>(message) || std::holds_alternative<SetupFailed>(message);
}

/// To a Waited or an Emptied.
void add_polled(const JobMeter& meter, auto& report) {
    report.cpu_microseconds = std::max(report.cpu_microseconds, meter.cpu_microseconds);
    report.largest_process_bytes = std::max(report.largest_process_bytes, meter.largest_process_bytes);
    report.polled = meter.polled;
}

}  // namespace

void Reapers::fork_ahead() {
    if (waiting_ || !reapers_.empty() || !reaperless_.empty()) return;
    try {
        waiting_ = fork_reaper(std::nullopt);
    } catch (
        const SystemError&) {  // NOLINT(bugprone-empty-catch): the next job meets it again, and reports it
    }
}

void Reapers::dismiss_waiting() {
    const std::optional<Reaper> reaper = std::exchange(waiting_, std::nullopt);
    if (!reaper) return;
    kill(reaper->pid, SIGKILL);
    waitpid(reaper->pid, nullptr, 0);
}

void Reapers::start(Channel::Received spawn) {
    const JobId job = job_of(spawn.message);
    const Limits own_limits = std::get<Spawn>(spawn.message).own_limits.value_or(Limits());
    try {
        if (waiting_) kill(waiting_->pid, SIGCONT);  // a pause must not leave us stuck in a long message
        if (waiting_ && !waiting_->channel.pass_on(spawn)) dismiss_waiting();
        Reaper reaper = waiting_ ? *std::exchange(waiting_, std::nullopt) : fork_reaper(std::move(spawn));
        reaper.own_limits = own_limits;
        reapers_.emplace(job, std::move(reaper));
    } catch (const SystemError& error) {
        supervisor_.send(SetupFailed::from(error, job));
        supervisor_.send(Emptied{.job = job});
    }
}

Reapers::Reaper Reapers::fork_reaper(std::optional<Channel::Received> spawn) {
    auto [ours, theirs] = make_socket_pair();
    // A child inherits the score. At a cgroup's limit the kernel must pick a command, however small, and not
    // us.
    if (oom_score_) try_write_all(oom_score_.get(), "1000");
    const pid_t pid = check(fork(), "start the command");
    if (pid == 0) {
        ours.reset();
        oom_score_.reset();
        become_reaper(std::move(theirs), std::move(spawn));
    }
    if (oom_score_) try_write_all(oom_score_.get(), "500");
    return {pid, Channel(std::move(ours), largest_report), JobMeter(pid)};
}

void Reapers::become_reaper(Fd init, std::optional<Channel::Received> spawn) {
    // Each of these streams must end when init does.
    close(supervisor_.descriptor());
    siblings_ = reapers_.size();
    reapers_.clear();
    Channel channel(std::move(init), largest_request);
    prctl(PR_SET_NAME, "agentbox-reaper");
    JobId job = sole_job;
    try {
        if (!spawn) spawn = channel.wait_and_receive();
        if (!spawn) _exit(EXIT_SUCCESS);
        job = job_of(spawn->message);
        if (kernel_has_subreapers()) check(prctl(PR_SET_CHILD_SUBREAPER, 1), Step::adopt_orphans);
        check(setsid(), "start a session");
        life_(channel, *spawn);
        sched_yield();  // to those who carry the result, since our exit takes a while
        _exit(EXIT_SUCCESS);
    } catch (const std::exception& error) {
        channel.send(SetupFailed::from(error, job));
    }
    _exit(EXIT_FAILURE);
}

void Reapers::pass_on(const Signal& signal) const {
    if (const auto found = reapers_.find(signal.job); found != reapers_.end())
        found->second.channel.send_if_room(signal);
}

void Reapers::end(JobId job) {
    const auto found = reapers_.find(job);
    if (found == reapers_.end() || found->second.is_killed) return;
    found->second.meter.look();
    kill_job(found->second, Breach::none);
}

void Reapers::watch(Poller& poller) {
    watch_own_limits(poller);
    if (!reaperless_.empty()) {
        poller.at(next_sweep_, [this] {
            kill_below_strays();
            kill_strays();
        });
    }
    for (const auto& entry : reapers_) {
        if (entry.second.channel.has_ended()) continue;
        poller.on_readable(entry.second.channel.descriptor(), [this, job = entry.first] {
            if (const auto found = reapers_.find(job); found != reapers_.end()) listen_to(found->second);
        });
    }
}

void Reapers::listen_to(Reaper& reaper) const {
    while (auto received = reaper.channel.receive()) {
        if (auto* waited = std::get_if<Waited>(&received->message)) add_polled(reaper.meter, *waited);
        reaper.has_reported_end |= tells_of_end(received->message);
        supervisor_.pass_on_even_bare(*received);
    }
}

void Reapers::note_change(pid_t child, const Waited& waited) {
    const int status = waited.status;
    if (waiting_ && waiting_->pid == child && !WIFSTOPPED(status)) waiting_.reset();
    const auto found = std::find_if(reapers_.begin(), reapers_.end(),
                                    [&](const auto& entry) { return entry.second.pid == child; });
    if (found == reapers_.end()) return;
    if (WIFSTOPPED(status)) {
        kill(child, SIGCONT);
        return;
    }
    auto& [job, reaper] = *found;
    listen_to(reaper);
    Emptied last{waited.cpu_microseconds, waited.largest_process_bytes, 0, job};
    if (reaper.is_killed) last.cpu_microseconds += reaper.meter.live_microseconds();
    add_polled(reaper.meter, last);
    if (!reaper.has_reported_end) {
        supervisor_.send(Waited{W_EXITCODE(0, SIGKILL), job, last.cpu_microseconds,
                                last.largest_process_bytes, last.polled});
    }
    // A reaper exits with success only when it has no children.
    if (status == 0) {
        supervisor_.send(last);
    } else if (!kernel_has_subreapers()) {
        signal_session(child, SIGKILL);
        supervisor_.send(last);
    } else {
        reaperless_.push_back(last);
    }
    reapers_.erase(found);
}

bool Reapers::is_reaper(pid_t child) const {
    return any_of(reapers_, [&](const auto& entry) { return entry.second.pid == child; });
}

/// A stray's death is told to its tracer instead of us, and that tracer can be its own descendant.
void Reapers::kill_below_strays() const {
    if (getpid() != 1) return;  // elsewhere an id that was reused could be the host's
    for (const pid_t child : children_of_thread(getpid(), getpid())) {
        if (is_reaper(child)) continue;
        for (const ProcessEntry& process : descendants_of(child)) kill(process.pid, SIGKILL);
    }
}

void Reapers::kill_strays() {
    if (reaperless_.empty()) return;
    next_sweep_ = Clock::now() + std::chrono::milliseconds(50);
    bool found_any = false;
    // Only a child's id cannot be reused under us. Each death makes its children ours, and brings us back.
    for (const pid_t child : children_of_thread(getpid(), getpid())) {
        if (is_reaper(child)) continue;
        kill(child, SIGKILL);
        found_any = true;
    }
    // A list that could not be read, for want of a descriptor, looks empty too.
    if (found_any || !read_file(AT_FDCWD, "/proc/thread-self/children")) return;
    for (const Emptied& last : std::exchange(reaperless_, {})) supervisor_.send(last);
}

}  // namespace agentbox
