#include "supervisor/supervisor.hpp"

#include <sys/wait.h>

#include "backends/guest/listening_ports.hpp"

namespace agentbox {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

constexpr auto patience_with_init = 5000ms;
constexpr auto patience_with_guest = 30'000ms;
constexpr auto patience_past_a_limit = 250ms;
constexpr auto census_interval = 1s;
constexpr auto time_to_answer = 1ms;  // the last command's caller comes first
constexpr auto head_start = 2ms;
constexpr size_t most_waiting_signals = 256;
constexpr size_t most_messages_at_once = 64;

}  // namespace

Supervisor::Supervisor(const Parts& parts, Workload& workload)
    : sandbox_(parts.sandbox),
      plan_(parts.plan),
      cgroup_(parts.cgroup),
      services_(parts.services),
      workload_(workload),
      is_early_(workload.is_early()) {}

bool Supervisor::is_over() const {
    return totals_ || sandbox_.channel().has_ended() || (give_up_at_ && Clock::now() >= *give_up_at_);
}

void Supervisor::watch(Poller& poller, bool expects_processes) {
    check_limits();
    Channel& init = sandbox_.channel();
    init.watch_backlog(poller);
    poller.on_readable(init.has_ended() ? -1 : init.descriptor(), [this, &init] {
        // Bounded, so that a flood cannot keep us from the limits and the clock.
        for (size_t heard = 0; heard < most_messages_at_once; ++heard) {
            auto received = init.receive();
            if (!received) return;
            hear(std::move(*received));
        }
    });
    if (give_up_at_) poller.at(*give_up_at_, [] {});
    if (!monitor_) return;

    brokers_.remove_if([](const Broker& broker) { return broker.has_ended(); });
    for (Broker& broker : brokers_) broker.watch(poller);
    // A guest may take its time over ending, but not more than its limits.
    if (give_up_at_ && plan_.abilities.has_guest) monitor_->watch(poller);
    if (give_up_at_) return;
    watch_limits(poller, expects_processes);
    for (Observer* observer : services_.observers()) observer->watch(poller);
}

void Supervisor::watch_limits(Poller& poller, bool expects_processes) {
    const auto now = Clock::now();
    const bool is_resting = watches_until_ && now >= *watches_until_;
    if (expects_processes) {
        // After a rest the next look is overdue, and would take longer than a short command does.
        if (is_resting) watches_from_ = now + head_start;
        next_census_ = watches_until_ = std::nullopt;
    } else if (is_resting) {
        return;
    } else if (!watches_until_) {
        if (!next_census_) next_census_ = now + time_to_answer;
        poller.at(*next_census_, [this] { take_census(); });
    }
    if (now < watches_from_) return poller.at(watches_from_, [] {});
    monitor_->watch(poller);
}

/// That no process is left is init's word, so we look before we stop watching the limits.
void Supervisor::take_census() {
    const pid_t init = sandbox_.init_pid();
    next_census_ = Clock::now() + census_interval;
    if (plan_.abilities.has_guest ||
        read_file(AT_FDCWD, fmt::format("/proc/{0}/task/{0}/children", init)) != "")
        return;
    watches_until_ = std::exchange(next_census_, std::nullopt);  // what they used is still to be measured
    sandbox_.channel().post(Prefork{});
}

void Supervisor::hear(Channel::Received received) {
    Message& message = received.message;
    const auto* waited = std::get_if<Waited>(&message);
    if (job_of(message) != sole_job || std::holds_alternative<TerminalOpened>(message) ||
        (waited != nullptr && WIFSTOPPED(waited->status))) {
        if (job_of(message) != sole_job) note_job_report(message);
        workload_.hear(std::move(received));
    } else if (const auto* ready = std::get_if<Ready>(&message); ready != nullptr && !is_ready_) {
        is_ready_ = true;
        sandbox_.accept(*ready, std::move(received.descriptors));
        if (!is_early_) attach();
        workload_.hear_of_ready();
    } else if (std::holds_alternative<Listening>(message) &&
               (brokers_.empty() || !plan_.abilities.has_namespaces)) {
        add_broker(std::move(received.descriptors));
    } else if (auto* failure = std::get_if<SetupFailed>(&message)) {
        setup_failure_ = std::move(*failure);
        end();
    } else if (const auto* exec_failure = std::get_if<ExecFailed>(&message)) {
        ending_.exec_failure = *exec_failure;
        end();
    } else if (waited != nullptr) {
        ending_.wait_status = waited->status;
        end();
    } else if (const auto* totals = std::get_if<Emptied>(&message)) {
        totals_ = *totals;
    } else {
        fail("the sandbox's init sent a message out of turn");
    }
}

void Supervisor::add_broker(std::vector<Fd> descriptors) {
    if (descriptors.size() != (plan_.abilities.has_namespaces ? 2 : 1))
        fail("cannot receive a descriptor from the sandbox; raise 'ulimit -n'");
    const Broker::Quotas quotas{[this](pid_t thread) { return !give_up_at_ && monitor_->may_fork(thread); },
                                [this] { return monitor_->may_create_file(); }};
    descriptors.resize(2);
    brokers_.emplace_back(
        std::move(descriptors[0]), std::move(descriptors[1]), plan_, sandbox_.init_pid(), quotas,
        [this](const ObservedCall& call) {
            if (Trace* trace = services_.trace()) trace->observe(call);
        },
        Removals(plan_.removable, removed_));
}

void Supervisor::attach() {
    Handles& handles = sandbox_.handles();
    monitor_.emplace(plan_, sandbox_.init_pid(), cgroup_, handles.scratch.get(), handles.ipc_tables,
                     handles.guest_usage.get());
    monitor_->count_nested(handles.nested_scratch);
    for (Observer* observer : services_.observers()) observer->attach(handles, *this);
}

void Supervisor::wake() {
    if (std::exchange(is_early_, false) && is_ready_) attach();
}

bool Supervisor::admit(const std::vector<std::string>& command, const Path& folder, Result& result,
                       const std::function<void(Poller&)>& meanwhile) {
    // A later command's script is found as that command will see it.
    const Handles& handles = sandbox_.handles();
    const audit::LiveFolders live{handles.workspace.get(), handles.tmp.get(), handles.home.get()};
    return services_.admit(plan_, command, folder, monitor_ ? std::optional(live) : std::nullopt, result,
                           meanwhile);
}

void Supervisor::spawn(Spawn request, const std::vector<int>& streams) {
    if (request.job == sole_job) start_ = Clock::now();
    // /dev/stdout and its like open the pipe anew, which only its owner may.
    if (const Identity& identity = plan_.identity; identity.is_other_user) {
        for (const int stream : streams)
            check(fchown(stream, identity.outside.uid, identity.outside.gid), "hand over a pipe");
    }
    for (Observer* observer : services_.observers()) observer->begin(request);
    sandbox_.drop_unused_names();
    if (request.job != sole_job) note_job_started();
    // A host folder must be measured before init removes it.
    request.ends_sandbox = request.job == sole_job && !plan_.host_scratch;
    sandbox_.channel().post(std::move(request), streams);
}

void Supervisor::signal(const Signal& signal) {
    if (signal.audience == Audience::everyone && signal.job == sole_job &&
        (signal.number == SIGSTOP || signal.number == SIGCONT)) {
        for (Observer* observer : services_.observers()) observer->hear_of_pause(signal.number == SIGSTOP);
    }
    // Init could be too busy to read, and we must never wait for it.
    Channel& init = sandbox_.channel();
    if (!give_up_at_ && init.backlog() < most_waiting_signals) init.post(signal);
}

void Supervisor::end_job(JobId job) {
    if (!give_up_at_) sandbox_.channel().post(EndJob{job});
}

void Supervisor::pause(bool is_wanted) {
    is_paused_ = is_wanted;
    signal({is_wanted ? SIGSTOP : SIGCONT, Audience::everyone});
}

void Supervisor::hold_streams(std::function<void()> on_end) {
    on_end_while_held_ = std::move(on_end);
    workload_.release_terminal();
}

void Supervisor::end_hold() {
    if (const auto on_end = std::exchange(on_end_while_held_, nullptr)) on_end();
}

const Consumption& Supervisor::consumption() const {
    static constexpr Consumption nothing;
    return monitor_ ? monitor_->consumption() : nothing;
}

std::vector<uint16_t> Supervisor::listening_ports() const {
    ListeningPorts ports{};
    if (plan_.abilities.has_guest) {
        std::ignore = pread(sandbox_.handles().guest_usage.get(), &ports, sizeof ports, guests_ports_offset);
    } else {
        ports = find_listening_ports(fmt::format("/proc/{}/net", sandbox_.init_pid()));
    }
    return {ports.begin(), std::find(ports.begin(), ports.end(), 0)};
}

void Supervisor::check_limits() {
    relieve_memory();
    if (consumption().broke_memory) end_run(Reason::memory);
    if (consumption().broke_cpu_time) end_run(Reason::cpu_time);
}

void Supervisor::end(const Delivery& cause) {
    if (!ending_.limit) ending_.limit = cause.limit;
    if (!ending_.aborted_by) ending_.aborted_by = cause.aborted_by;
    if (give_up_at_ && ending_.limit && plan_.abilities.has_guest)
        give_up_at_ = std::min(*give_up_at_, Clock::now() + patience_past_a_limit);
    if (give_up_at_) return;
    auto patience = plan_.abilities.has_guest ? patience_with_guest : patience_with_init;
    if (ending_.limit && plan_.abilities.has_namespaces)
        patience = patience_past_a_limit;  // killing init kills all
    // A set-up that is under way would start the command before it saw the hang-up.
    give_up_at_ = Clock::now() + (is_ready_ ? patience : 0ms);
    for (Observer* observer : services_.observers()) observer->hear_of_end();
    // Before the hang-up, a host folder still exists to be measured.
    if (monitor_ && plan_.host_scratch) monitor_->note_command_ended();
    sandbox_.hang_up();
    if (monitor_ && !plan_.host_scratch) monitor_->note_command_ended();
}

void Supervisor::conclude() {
    end_hold();
    brokers_.clear();  // from here on, every call that they would have answered fails
    if (!totals_) sandbox_.kill_and_wait();
    // That the command never ran is then only a guest's word, and the services must still have their look.
    if (setup_failure_ && !(plan_.abilities.has_guest && monitor_)) setup_failure_->rethrow();
    if (!is_ready_ && !ending_.aborted_by && !ending_.limit) {
        fail("the sandbox was killed while it was being set up; if the workspace is copied, raise --memory");
    }
    if (!monitor_) return;
    const Emptied totals = totals_.value_or(Emptied());
    monitor_->note_totals(std::chrono::microseconds(totals.cpu_microseconds), totals.largest_process_bytes,
                          totals.processes_killed);
    if (!ending_.limit && consumption().broke_memory) ending_.limit = Reason::memory;
    if (!ending_.limit && consumption().broke_cpu_time) ending_.limit = Reason::cpu_time;
}

bool Supervisor::abandon() {
    brokers_.clear();
    sandbox_.kill_and_wait();
    // Init goes on to the command once it has sent Ready, whether or not we have heard it.
    bool has_stood = is_ready_;
    while (const auto received = sandbox_.channel().receive()) {
        if (std::holds_alternative<SetupFailed>(received->message)) return false;
        has_stood |= std::holds_alternative<Ready>(received->message);
    }
    return has_stood && !setup_failure_;
}

}  // namespace agentbox
