#include "service/named/named_sandbox.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <span>

#include "service/control/detach.hpp"
#include "supervisor/run.hpp"
#include "sys/notice.hpp"

namespace agentbox::service {
namespace {

/// Each command holds a few. Init has started by now, so the sandbox does not inherit this.
void allow_more_descriptors() {
    rlimit descriptors{};
    if (getrlimit(RLIMIT_NOFILE, &descriptors) < 0) return;
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

}  // namespace

StartedSandbox start_sandbox(const std::string& name, const Policy& policy, Host host, Tie tie) {
    require_valid_name({Kind::sandbox, name});
    require_no_prompt(policy);
    auto [child, description] = detach(
        [&](control::Link& starter) { NamedSandbox(name, policy, std::move(host), starter, tie).live(); },
        policy.service.is_for_shell ? Kinship::orphan : Kinship::child);
    Fd lifeline(
        tie == Tie::none ? -1 : check(fcntl(child.link.descriptor(), F_DUPFD_CLOEXEC, 0), "hold a socket"));
    const std::string& mode = description.workspace_mode;
    return {description.id, description.pid, std::move(lifeline),
            mode == name_of(WorkspaceMode::cow) || mode == name_of(WorkspaceMode::copy)};
}

NamedSandbox::NamedSandbox(const std::string& name, Policy policy, Host host, control::Link& starter, Tie tie)
    : policy_(std::move(policy)),
      host_(std::move(host)),
      label_{"agentbox", "start", "--name", name},
      starter_(starter),
      tie_(tie),
      listener_(std::in_place, Address{Kind::sandbox, name}, std::bind_front(&NamedSandbox::serve, this)),
      audit_(policy_, host_),
      result_(new_result()),
      description_{.name = name, .id = result_.id, .pid = getpid()} {
    policy_.is_named = true;
}

void NamedSandbox::live() {
    try {
        launch(policy_, host_, audit_, label_, *this, result_, {}, listener_->last_words());
    } catch (const std::exception& error) {
        if (ready_at_) {
            notice(set_abandoned(result_, error));
        } else {
            set_refused(result_, error);
        }
    }
    follower_.reset();
    autosave_.reset();
    supervisor_ = nullptr;
    while (!commands_.empty()) {
        set_abandoned(commands_.front().result(), Error("its supervisor failed"));
        answer(commands_.begin());
    }
    audit_.record_end(label_, result_);
    if (ready_at_) return say_goodbye();
    for (const std::string& line : notices_.take()) starter_.post(control::Notice{line});
    fail("{}", result_.error.value_or("the sandbox was stopped during set-up"));
}

void NamedSandbox::run(Supervisor& supervisor) {
    audit_.record_start(supervisor.plan(), label_, supervisor.plan().start_folder, result_);
    supervisor_ = &supervisor;
    autosave_.reset();
    keep_unless_stopped();
    for (Poller poller; !supervisor.is_over();) {
        watch(poller);
        poller.wait();
        start_commands();
        answer_commands();
        if (cause_ && live_jobs_.empty()) supervisor.end();
    }
    follower_.reset();
    if (autosave_ && ready_at_) autosave_->cancel();
    if (autosave_ && !ready_at_) autosave_->discard();
    supervisor.conclude();
    if (!ready_at_) return;
    drain_.report();
    settle_last_commands();
    give_own_verdict();
    supervisor.report(result_);
    supervisor.finish(result_);
    if (autosave_ && !result_.error) autosave_->discard();  // or else it may be all that is left
}

/// Nobody has decided to let the work go until `stop` says so.
void NamedSandbox::keep_unless_stopped() {
    const WorkspaceMode mode = supervisor_->plan().workspace.mode;
    if (mode != WorkspaceMode::cow && mode != WorkspaceMode::copy) return;
    ChangesPolicy wanted = policy_.changes;
    wanted.on_exit = OnExit::keep;
    try {
        if (policy_.changes.on_exit == OnExit::discard) supervisor_->services().changes().revise(wanted);
        if (policy_.service.autosave)
            autosave_.emplace(policy_, host_, *supervisor_, fmt::to_string(fmt::join(label_, " ")));
    } catch (const Error& error) {
        notice(fmt::format("this sandbox's changes cannot be kept: {}", error.what()));
    }
}

void NamedSandbox::hear_of_ready() {
    if (is_ending()) return;
    follower_.emplace(*supervisor_);
    ready_at_ = used_at_ = Clock::now();
    const WorkspacePlan& workspace = supervisor_->plan().workspace;
    description_.profile = policy_.name;
    description_.isolation = name_of(policy_.isolation);
    description_.workspace = workspace.host_path.str();
    description_.workspace_mode = name_of(workspace.mode);
    description_.started_at = time(nullptr);
    allow_more_descriptors();
    malloc_trim(0);
    for (const std::string& line : notices_.take()) starter_.send(control::Notice{line});
    if (!starter_.send(control::Described{describe()}))
        begin_to_end({"its start was cut short", Reason::signaled});
}

void NamedSandbox::watch(Poller& poller) {
    // Clients first: a command whose output is known to be through when it ends is answered in one step.
    for (RemoteCommand& command : commands_) command.watch(poller);
    supervisor_->watch(poller, !live_jobs_.empty());
    if (follower_) follower_->watch(poller, !live_jobs_.empty());
    if (!live_jobs_.empty()) publish_hint_.watch(poller, *supervisor_);
    if (autosave_ && !is_ending()) autosave_->watch(poller, !live_jobs_.empty());
    drain_.watch(poller);
    closing_links_.watch(poller);
    poller.on_readable(notices_.descriptor(), [this] { share_notices(); });
    listener_->watch(poller);
    poller.on_readable(signals_.descriptor(), [this] {
        if (ends_a_process(signals_.next().value_or(0)))
            begin_to_end({"its supervisor was told to end by a signal", Reason::signaled});
    });
    if (!cause_ && (!ready_at_ || tie_ == Tie::to_caller)) {
        poller.on_readable(starter_.descriptor(), [this] {
            begin_to_end({"the process that started it ended", Reason::signaled});
        });
    }
    if (!supervisor_->is_ending()) watch_own_limits(poller);
}

void NamedSandbox::watch_own_limits(Poller& poller) {
    if (cause_) return poller.at(kill_at_, [this] { supervisor_->end(); });
    if (!ready_at_) return;
    if (const auto& lifetime = policy_.service.lifetime) {
        poller.at(*ready_at_ + *lifetime, [this, &lifetime] {
            begin_to_end({fmt::format("lifetime of {} reached; raise it with --lifetime", to_text(*lifetime)),
                          Reason::timeout});
        });
    }
    if (std::exchange(had_jobs_, !live_jobs_.empty())) used_at_ = Clock::now();
    if (const auto& idle = policy_.service.idle; idle && commands_.empty() && live_jobs_.empty()) {
        poller.at(used_at_ + *idle, [this, &idle] {
            if (!commands_.empty() || Clock::now() < used_at_ + *idle) return;
            begin_to_end({fmt::format("idle limit of {} reached; raise it with --idle", to_text(*idle)),
                          Reason::timeout});
        });
    }
}

void NamedSandbox::serve(control::Link& client, control::Link::Received request) {
    if (std::holds_alternative<control::Describe>(request.message))
        return client.post(control::Described{describe()});
    if (const auto* stop = std::get_if<control::Stop>(&request.message)) {
        // Too late. Its client finds the last words, as it would a moment later.
        if (is_ending() && stoppers_.empty() && tie_ == Tie::none) return;
        // Once it is ending, the changes are no longer this one's to drop.
        if (!is_ending() || !stop->settings.empty()) {
            const ChangesPolicy wanted = changes_at_stop(*stop, policy_);
            supervisor_->services().changes().revise(wanted);
        }
        result_.is_reported |= stop->is_reported;
        stoppers_.push_back(std::move(client));
        return begin_to_end({"it was stopped", Reason::exited});
    }
    if (is_ending()) throw Unavailable(fmt::format("the sandbox {} is ending", description_.name));
    used_at_ = Clock::now();
    if (auto* exec = std::get_if<control::Exec>(&request.message)) {
        Result result = result_;
        result.id = new_result().id;
        commands_.emplace_back(std::move(client), std::move(*exec), std::move(request.descriptors),
                               std::move(result));
        commands_.back().introduce_to(audit_);
    } else if (std::holds_alternative<control::Files>(request.message) && request.descriptors.size() == 1) {
        if (!ready_at_) fail("the sandbox {} is still starting", description_.name);
        Fd& connection = request.descriptors.front();
        if (autosave_) autosave_->note_activity();  // an apply leaves less to save
        follower_->accompany(connection);
        supervisor_->services().changes().serve(std::move(connection));
    } else {
        fail("a sandbox takes no such request");
    }
}

Description NamedSandbox::describe() const {
    Description now = description_;
    const Consumption& used = supervisor_->consumption();
    const auto is_live = [&](const RemoteCommand& command) { return live_jobs_.contains(command.job()); };
    now.sandbox = {commands_.size(),
                   live_jobs_.size() - std::count_if(commands_.begin(), commands_.end(), is_live),
                   used.peak_memory, static_cast<uint64_t>(used.cpu_time.count())};
    if (!ready_at_) now.error = "it is still starting";
    return now;
}

/// Processes get a moment to put their files in order, since those may be kept.
void NamedSandbox::begin_to_end(Cause cause) {
    if (is_ending()) return;
    cause_ = std::move(cause);
    kill_at_ = Clock::now() + grace_after_term;
    if (live_jobs_.empty()) return;
    supervisor_->signal({SIGTERM, protocol::Audience::everyone});
    supervisor_->signal({SIGCONT, protocol::Audience::everyone});
}

bool NamedSandbox::is_ending() const {
    return cause_ || supervisor_->is_ending();
}

/// Only a sandbox that was stopped counts as a success, whose changes may be applied.
void NamedSandbox::give_own_verdict() {
    supervisor_->record_usage(result_);
    if (!cause_ || supervisor_->ending().limit)
        return give_verdict(supervisor_->ending(), {}, supervisor_->plan(), label_.front(), result_);
    result_.reason = cause_->reason;
    result_.exit_code = 0;
    if (cause_->reason == Reason::exited) return;
    result_.exit_code = cause_->reason == Reason::timeout ? exit_code::timeout : exit_code::killed;
    notice(cause_->text);
}

void NamedSandbox::say_goodbye() {
    const std::vector<std::string> lines = notices_.take();
    if (stoppers_.empty() && tie_ == Tie::none) {
        constexpr size_t most_last_lines = 5;
        listener_->leave_last_words(
            fmt::to_string(fmt::join(std::span(lines).last(std::min(lines.size(), most_last_lines)), "; ")));
    }
    listener_.reset();
    for (control::Link& stopper : stoppers_) {
        for (const std::string& line : lines) stopper.post(control::Notice{line});
        stopper.post(control::Outcome{result_});
        closing_links_.add(std::move(stopper));
    }
    closing_links_.finish();
}

}  // namespace agentbox::service
