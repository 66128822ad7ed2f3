#include "isolation/keepers.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "isolation/guest/sessions.hpp"
#include "sys/error.hpp"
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

/// After a fork, both processes fault on each page that they write. Better now than with a caller waiting.
void rehearse() {
    constexpr size_t usual_variables = 32;
    const std::vector<std::string> words(usual_variables, std::string(usual_variables, 'x'));
    auto [ours, theirs] = make_socket_pair();
    Channel(std::move(ours), largest_report).send(Spawn{words, words});
    Channel(std::move(theirs), largest_request).receive();
}

/// To a Waited or an Emptied.
void add_polled(const JobMeter& meter, auto& report) {
    report.cpu_microseconds = std::max(report.cpu_microseconds, meter.cpu_microseconds);
    report.largest_process_bytes = std::max(report.largest_process_bytes, meter.largest_process_bytes);
    report.polled = meter.polled;
}

}  // namespace

void Keepers::fork_ahead() {
    if (waiting_ || !keepers_.empty() || !keeperless_.empty()) return;
    try {
        waiting_ = fork_keeper(std::nullopt);
        rehearse();
    } catch (
        const SystemError&) {  // NOLINT(bugprone-empty-catch): the next job meets it again, and reports it
    }
}

void Keepers::dismiss_waiting() {
    const std::optional<Keeper> keeper = std::exchange(waiting_, std::nullopt);
    if (!keeper) return;
    kill(keeper->pid, SIGKILL);
    waitpid(keeper->pid, nullptr, 0);
}

void Keepers::start(Channel::Received spawn) {
    const JobId job = job_of(spawn.message);
    const Limits own_limits = std::get<Spawn>(spawn.message).own_limits.value_or(Limits());
    try {
        if (waiting_) kill(waiting_->pid, SIGCONT);  // a pause must not leave us stuck in a long message
        if (waiting_ && !waiting_->channel.pass_on(spawn)) dismiss_waiting();
        Keeper keeper = waiting_ ? *std::exchange(waiting_, std::nullopt) : fork_keeper(std::move(spawn));
        keeper.own_limits = own_limits;
        keepers_.emplace(job, std::move(keeper));
    } catch (const SystemError& error) {
        supervisor_.send(SetupFailed{error.step, error.code, error.path, job});
        supervisor_.send(Emptied{.job = job});
    }
}

Keepers::Keeper Keepers::fork_keeper(std::optional<Channel::Received> spawn) {
    auto [ours, theirs] = make_socket_pair();
    // A child inherits the score. At a cgroup's limit the kernel must pick a command, however small, and not
    // us.
    if (oom_score_) try_write_all(oom_score_.get(), "1000");
    const pid_t pid = check(fork(), "start the command");
    if (pid == 0) {
        ours.reset();
        oom_score_.reset();
        become_keeper(std::move(theirs), std::move(spawn));
    }
    if (oom_score_) try_write_all(oom_score_.get(), "500");
    return {pid, Channel(std::move(ours), largest_report), JobMeter(pid)};
}

void Keepers::become_keeper(Fd init, std::optional<Channel::Received> spawn) {
    // Each of these streams must end when init does.
    close(supervisor_.descriptor());
    siblings_ = keepers_.size();
    keepers_.clear();
    Channel channel(std::move(init), largest_request);
    prctl(PR_SET_NAME, "agentbox-keeper");
    JobId job = sole_job;
    try {
        if (!spawn) {
            rehearse();
            spawn = channel.wait_and_receive();
        }
        if (!spawn) _exit(EXIT_SUCCESS);
        job = job_of(spawn->message);
        if (guest::kernel_has_subreapers()) check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
        check(setsid(), "start a session");
        life_(channel, *spawn);
        sched_yield();  // to those who carry the result, since our exit takes a while
        _exit(EXIT_SUCCESS);
    } catch (const SystemError& error) {
        channel.send(SetupFailed{error.step, error.code, error.path, job});
    } catch (const std::exception& error) {
        channel.send(SetupFailed{.step = error.what(), .job = job});
    }
    _exit(EXIT_FAILURE);
}

void Keepers::pass_on(const Signal& signal) const {
    if (const auto found = keepers_.find(signal.job); found != keepers_.end())
        found->second.channel.send_if_room(signal);
}

void Keepers::end(JobId job) {
    const auto found = keepers_.find(job);
    if (found == keepers_.end() || found->second.is_killed) return;
    found->second.meter.look();
    kill_job(found->second, Breach::none);
}

void Keepers::watch(Wakeups& wakeups) {
    watch_own_limits(wakeups);
    if (!keeperless_.empty()) {
        wakeups.at(next_sweep_, [this] {
            kill_below_strays();
            kill_strays();
        });
    }
    for (const auto& entry : keepers_) {
        if (entry.second.channel.has_ended()) continue;
        wakeups.on_readable(entry.second.channel.descriptor(), [this, job = entry.first] {
            if (const auto found = keepers_.find(job); found != keepers_.end()) listen_to(found->second);
        });
    }
}

void Keepers::listen_to(Keeper& keeper) const {
    while (auto received = keeper.channel.receive()) {
        if (auto* waited = std::get_if<Waited>(&received->message)) add_polled(keeper.meter, *waited);
        keeper.has_reported_end |= tells_of_end(received->message);
        supervisor_.pass_on_even_bare(*received);
    }
}

void Keepers::note_change(pid_t child, const Waited& waited) {
    const int status = waited.status;
    if (waiting_ && waiting_->pid == child && !WIFSTOPPED(status)) waiting_.reset();
    const auto found = std::find_if(keepers_.begin(), keepers_.end(),
                                    [&](const auto& entry) { return entry.second.pid == child; });
    if (found == keepers_.end()) return;
    if (WIFSTOPPED(status)) {
        kill(child, SIGCONT);
        return;
    }
    auto& [job, keeper] = *found;
    listen_to(keeper);
    Emptied last{waited.cpu_microseconds, waited.largest_process_bytes, 0, job};
    if (keeper.is_killed) last.cpu_microseconds += keeper.meter.live_microseconds();
    add_polled(keeper.meter, last);
    if (!keeper.has_reported_end) {
        supervisor_.send(Waited{W_EXITCODE(0, SIGKILL), job, last.cpu_microseconds,
                                last.largest_process_bytes, last.polled});
    }
    // A keeper exits with success only when it has no children.
    if (status == 0) {
        supervisor_.send(last);
    } else if (!guest::kernel_has_subreapers()) {
        guest::signal_session(child, SIGKILL);
        supervisor_.send(last);
    } else {
        keeperless_.push_back(last);
    }
    keepers_.erase(found);
}

bool Keepers::is_keeper(pid_t child) const {
    return any_of(keepers_, [&](const auto& entry) { return entry.second.pid == child; });
}

/// A stray's death is told to its tracer instead of us, and that tracer can be its own descendant.
void Keepers::kill_below_strays() const {
    if (getpid() != 1) return;  // elsewhere an id that was reused could be the host's
    for (const pid_t child : children_of_thread(getpid(), getpid())) {
        if (is_keeper(child)) continue;
        for (const ProcessEntry& process : descendants_of(child)) kill(process.pid, SIGKILL);
    }
}

void Keepers::kill_strays() {
    if (keeperless_.empty()) return;
    next_sweep_ = Clock::now() + std::chrono::milliseconds(50);
    bool found_any = false;
    // Only a child's id cannot be reused under us. Each death makes its children ours, and brings us back.
    for (const pid_t child : children_of_thread(getpid(), getpid())) {
        if (is_keeper(child)) continue;
        kill(child, SIGKILL);
        found_any = true;
    }
    // A list that could not be read, for want of a descriptor, looks empty too.
    if (found_any || !read_file(AT_FDCWD, "/proc/thread-self/children")) return;
    for (const Emptied& last : std::exchange(keeperless_, {})) supervisor_.send(last);
}

}  // namespace agentbox
