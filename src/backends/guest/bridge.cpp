#include "backends/guest/bridge.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "backends/guest/listening_ports.hpp"
#include "core/base/error.hpp"
#include "core/confine.hpp"
#include "core/wire.hpp"
#include "jobs/jobs.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

// Below the supervisor's own bound, so that what we pass on always fits.
constexpr size_t largest_guests_report = largest_report / 4;
// The supervisor kills us sooner. This is for one that has been stopped.
constexpr auto patience_after_hang_up = 60s;

template <typename... Kinds>
bool is_one_of(const Message& message) {
    return (std::holds_alternative<Kinds>(message) || ...);
}

bool is_stop(const Message& message) {
    const auto* waited = std::get_if<Waited>(&message);
    return waited != nullptr && WIFSTOPPED(waited->status);
}

ino_t inode_of(const Fd& descriptor) {
    struct stat status {};
    check(fstat(descriptor.get(), &status), "inspect a standard stream");
    return status.st_ino;
}

/// A short time slice gets no more of the CPU, but gets it sooner (from Linux 6.12 on). Without one, the
/// threads of a monitor that we have just killed would keep us from saying so for milliseconds.
void ask_for_short_turns() {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline, period;
    } attributes{};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0) return;
    attributes.slice_ns = 400'000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Bridge::Bridge(const Setup& setup, Channel& supervisor, Launched monitor, Fd socket_requests)
    : setup_(setup),
      supervisor_(supervisor),
      console_(std::move(monitor.console)),
      link_(std::move(monitor.link), largest_guests_report),
      ports_(link_, streams_, std::move(socket_requests)) {}

Bridge::Bridge(const Setup& setup, Channel& supervisor, Handover handover, Fd socket_requests, Fd usage)
    : Bridge(setup, supervisor, launch_monitor(setup), std::move(socket_requests)) {
    handover_ = std::move(handover);
    usage_ = std::move(usage);
    if (setup.plan.boot_timeout) deadline_ = Clock::now() + *setup.plan.boot_timeout;
    for (const uint16_t port : setup.plan.published_ports) ports_.publish(port);
    ask_for_short_turns();
    confine(setup.bridge);
    GuestPlan guests_plan = setup.guests_plan;
    guests_plan.file_mode_mask = umask(0);
    link_.send_message(Build{setup.guest, wire::encode(guests_plan)});
}

void Bridge::serve() {
    const auto is_over = [this] {
        return is_abandoned_ || (reports_.empty() && (totals_ || link_.has_ended()));
    };
    for (Poller poller; !is_over(); poller.wait()) watch(poller);
    if (!is_ready_ && !is_abandoned_ && !totals_) fail_boot("ended while it was booting");
}

Emptied Bridge::kill_monitor() const {
    if (getpid() == 1) kill(-1, SIGKILL);
    if (sole_jobs_end_) supervisor_.send(*sole_jobs_end_);
    // A killed process runs no further, and taking a monitor apart lasts as long as a whole pooled run. So
    // where the guest has finished of itself, that one case does not wait for it.
    if (!is_pooled_run_ || !totals_) kill_all_processes();
    return totals_.value_or(Emptied());
}

void Bridge::fail_boot(std::string_view what) {
    const std::string words = console_.last_words();
    fail("the {} guest {}; {}", setup_.isolation, what,
         words.empty() ? std::string("it printed nothing") : fmt::format("its last words: {}", words));
}

void Bridge::watch(Poller& poller) {
    watch_supervisor(poller);
    console_.watch(poller);
    cpus_.watch(poller);
    // A guest that talks faster than the supervisor listens is made to wait.
    if (reports_.empty()) link_.watch_input(poller, [this](const Frame& frame) { hear_guest(frame); });
    terminals_.watch(poller);
    streams_.watch(poller);
    ports_.watch(poller);
    link_.watch_output(poller);
    for (const auto& [job, time] : due_to_empty_)
        poller.at(time, [this, job = job] { is_abandoned_ |= live_jobs_.contains(job); });
    if (!deadline_) return;
    poller.at(*deadline_, [this] {
        if (!deadline_) return;
        if (!is_ready_) fail_boot(fmt::format("did not boot within {}", to_text(*setup_.plan.boot_timeout)));
        is_abandoned_ = true;
    });
}

void Bridge::watch_supervisor(Poller& poller) {
    const int supervisor = supervisor_.descriptor();
    if (!reports_.empty()) {
        poller.on_writable(supervisor, [this] {
            supervisor_.pass_on_even_bare(reports_.front());
            reports_.pop_front();
        });
    }
    if (!is_ready_ || supervisor_.has_ended()) {
        // A booting guest has nothing to save, and a supervisor that is gone wants nothing saved.
        poller.on_events(supervisor, is_ready_ ? 0 : POLLRDHUP, [this] { is_abandoned_ = true; });
        return;
    }
    poller.on_readable(supervisor, [this] {
        while (auto received = supervisor_.receive()) hear_supervisor(std::move(*received));
        if (!supervisor_.has_ended()) return;
        link_.send({FrameKind::hang_up});
        deadline_ = Clock::now() + patience_after_hang_up;
    });
}

void Bridge::hear_supervisor(Channel::Received received) {
    if (const auto* spawn = std::get_if<Spawn>(&received.message)) {
        has_started_command_ = true;
        is_pooled_run_ = was_made_ahead_ && spawn->ends_sandbox;
        if (is_pooled_run_ && setup_.plan.monitor_is_go && getpid() == 1) cpus_.gather();
        live_jobs_.insert(spawn->job);
        awaiting_end_.insert(spawn->job);
        if (spawn->with_terminal) awaiting_terminal_.insert(spawn->job);
        attach_streams(*spawn, std::move(received.descriptors));
    }
    if (is_one_of<EndJob>(received.message)) expect_emptied(job_of(received.message));
    link_.send_message(received.message);
}

/// Or the whole guest is killed.
void Bridge::expect_emptied(JobId job) {
    if (live_jobs_.contains(job)) due_to_empty_.emplace(job, Clock::now() + setup_.plan.time_to_kill_a_job);
}

void Bridge::attach_streams(const Spawn& spawn, std::vector<Fd> descriptors) {
    std::optional<ino_t> last_output;
    StreamId id = 0;
    for (size_t i = 0; i < descriptors.size(); ++i) {
        const bool is_input = i == 0 && has_input(spawn, descriptors[i]);
        const ino_t inode = inode_of(descriptors[i]);
        // After 2>&1, one stream keeps the two in order.
        if (is_input || std::exchange(last_output, inode) != inode)
            id = streams_.open(std::move(descriptors[i]),
                               is_input ? Multiplexer::Use::peek : Multiplexer::Use::write);
        link_.send({FrameKind::attach, id, bytes_of(is_input ? Attachment::input : Attachment::output)});
    }
}

void Bridge::hear_guest(const Frame& frame) {
    if (frame.kind == FrameKind::message || frame.kind == FrameKind::deliver) {
        if (auto message = link_.assemble(frame)) pass_report(std::move(*message));
        return;
    }
    require_well_formed(is_ready_);
    if (streams_.handle(frame) || ports_.handle(frame)) return;
    if (frame.kind == FrameKind::attach) {
        attached_terminal_ = frame.id;
    } else if (frame.kind == FrameKind::line_mode) {
        terminals_.handle(frame);
    } else if (frame.kind == FrameKind::ports) {
        const auto ports = value_of<ListeningPorts>(frame.payload);
        check(pwrite(usage_.get(), &ports, sizeof ports, guests_ports_offset), "note the guest's ports");
    } else {
        require_well_formed(frame.kind == FrameKind::usage && frame.payload.size() == sizeof(GuestUsage));
        check(pwrite(usage_.get(), frame.payload.data(), frame.payload.size(), 0), "note the guest's usage");
    }
}

void Bridge::pass_report(Message message) {
    std::vector<Fd> descriptors;
    if (is_one_of<Ready>(message)) return report_ready();
    if (const auto* totals = std::get_if<Emptied>(&message); totals != nullptr && totals->job == sole_job) {
        totals_ = *totals;  // it becomes true, and is said, once we have killed the monitor
        return;
    }
    if (auto* failure = std::get_if<SetupFailed>(&message)) {
        // The supervisor has a fallback for some steps, and a guest must not be able to set one off.
        if (failure->error != 0)
            *failure = {.action = SystemError(failure->action, failure->error, failure->path).what(),
                        .job = failure->job};
    } else if (is_one_of<TerminalOpened>(message)) {
        require_well_formed(attached_terminal_ && awaiting_terminal_.erase(job_of(message)) == 1);
        descriptors.push_back(terminals_.open(*std::exchange(attached_terminal_, {})));
    } else {
        require_well_formed(is_ready_ && is_one_of<ExecFailed, Waited, Emptied>(message));
    }
    if (!is_news(message)) return;
    if (live_jobs_.contains(sole_job) && !awaiting_end_.contains(sole_job)) {
        sole_jobs_end_ = std::move(message);
        return expect_emptied(sole_job);
    }
    reports_.push_back({std::move(message), std::move(descriptors)});
}

/// The supervisor hears only of jobs that it started, and of each end once. So a guest can neither keep it
/// busy nor make it give up on the run, and with that on its last look at the files.
bool Bridge::is_news(const Message& message) {
    const JobId job = job_of(message);
    if (!has_started_command_) return job == sole_job && is_one_of<SetupFailed>(message);
    if (is_one_of<Emptied>(message)) {
        awaiting_end_.erase(job);
        awaiting_terminal_.erase(job);
        due_to_empty_.erase(job);
        return live_jobs_.erase(job) == 1;
    }
    if (is_one_of<TerminalOpened>(message)) return awaiting_end_.contains(job);
    if (!is_stop(message)) return awaiting_end_.erase(job) == 1;
    return awaiting_end_.contains(job) && !any_of(reports_, [&](const Channel::Received& report) {
               return is_stop(report.message) && job_of(report.message) == job;
           });
}

void Bridge::report_ready() {
    require_well_formed(!std::exchange(is_ready_, true));
    deadline_.reset();
    pollfd request{supervisor_.descriptor(), POLLIN, 0};
    was_made_ahead_ = poll(&request, 1, 0) == 0;
    Ready ready;
    std::vector<Fd> descriptors;
    for (auto& [role, descriptor] : handover_) {
        if (role == Role::listener) ports_.announce(descriptor.get());
        ready.roles.push_back(role);
        descriptors.push_back(std::move(descriptor));
    }
    reports_.push_back({std::move(ready), std::move(descriptors)});
}

}  // namespace agentbox::guest
