#include "supervisor/run.hpp"

#include "supervisor/attendant.hpp"
#include "supervisor/interactive.hpp"
#include "supervisor/launch.hpp"
#include "supervisor/publish_hint.hpp"

namespace agentbox {
namespace {

using namespace protocol;

/// One command in a sandbox of its own, with its attendant in this process.
class Run final : public Tenant, private Attendant::Line {
public:
    Run(const Policy& policy, const std::vector<std::string>& command, StreamChoice streams,
        const SignalInbox& signals, Oversight& oversight, Result& result)
        : policy_(policy),
          command_(command),
          streams_(streams),
          signals_(signals),
          oversight_(oversight),
          result_(result) {}

    void occupy(Supervisor& supervisor) override {
        supervisor_ = &supervisor;
        const Plan& plan = supervisor.plan();
        attendant_.reset();
        if (!oversight_.begin(plan, command_, plan.start_folder, result_)) return;
        Attendant& attendant = attendant_.emplace(static_cast<Line&>(*this), &signals_, streams_, result_);
        Spawn spawn{command_, plan.environment, plan.start_folder.str()};
        const std::vector<int> descriptors = attendant.streams().describe(spawn);
        limits_ = plan.limits.wanted;
        if (is_interactive_shell(spawn)) {
            limits_ = limits_for_shell(limits_, policy_);
            attendant.warn_of_limits();
            mark_prompt(spawn, plan);
            keep_shells_changes(supervisor, policy_);
        }
        if (!plan.has_guest()) attendant.start_clock(limits_.timeout);
        supervisor.spawn(std::move(spawn), descriptors);
        try {
            see_through(supervisor, attendant);
        } catch (const std::exception& error) {
            if (!supervisor.abandon()) throw;
            attendant.release_terminal();
            notice(set_abandoned(result_, error));
        }
    }

    void hear(Channel::Received received) override {
        if (job_of(received.message) != sole_job) fail("the sandbox's init sent a message out of turn");
        if (std::holds_alternative<TerminalOpened>(received.message)) {
            attendant_->hear_of_terminal(std::move(received.descriptors));
        } else if (!supervisor_->holds_streams()) {
            attendant_->hear_of_stop();
        }
    }

    void hear_of_ready() override {
        const Plan& plan = supervisor_->plan();
        if (plan.has_guest()) attendant_->start_clock(limits_.timeout);  // a boot has its own limit
        attendant_->start_streams(limits_.output);
    }

    void release_terminal() override {
        if (attendant_) attendant_->release_terminal();
    }

private:
    void see_through(Supervisor& supervisor, Attendant& attendant) {
        attendant.streams().close_inner_ends();
        for (Wakeups wakeups; !supervisor.is_over(); attendant.check_output()) {
            if (!supervisor.holds_streams()) attendant.watch_streams(wakeups);
            supervisor.watch(wakeups);
            publish_hint_.watch(wakeups, supervisor);
            if (!supervisor.is_ending()) attendant.watch_signals_and_clock(wakeups);
            wakeups.wait();
        }

        supervisor.conclude();
        supervisor.leave_to_exit();
        supervisor.record_usage(result_);
        supervisor.judge(supervisor.ending(), attendant.finish(), limits_, command_.front(), result_);
        supervisor.finish(result_);
    }

    void signal(int number, Audience audience) override { supervisor_->signal({number, audience}); }
    void kill(const Delivery& cause) override { supervisor_->end(cause); }
    bool has_ended() const override { return supervisor_->is_ending(); }

    const Policy& policy_;
    const std::vector<std::string>& command_;
    StreamChoice streams_;
    const SignalInbox& signals_;
    Oversight& oversight_;
    Result& result_;
    Supervisor* supervisor_ = nullptr;
    Limits limits_;
    std::optional<Attendant> attendant_;
    PublishHint publish_hint_{policy_};
};

/// A profile may serve `start` too, so only a flag is a mistake.
void object_to_service_limits(const Policy& policy) {
    const auto object = [&](const char* key, bool is_default) {
        const auto origin = policy.origins.find(key);
        if (origin == policy.origins.end()) return;
        const std::string message = fmt::format(
            "{}: {} is for 'agentbox start' and pools; a run is limited by --timeout", origin->second, key);
        if (origin->second.starts_with("--")) throw Error(message);
        if (!is_default) notice(message);
    };
    object("limits.lifetime", policy.service.lifetime == ServicePolicy().lifetime);
    object("limits.idle", policy.service.idle == ServicePolicy().idle);
}

}  // namespace

Result new_result() {
    constexpr size_t id_length = 10;
    Result result;
    result.id = random_name(id_length);
    return result;
}

void run_sandboxed(const Policy& policy, Host host, const std::vector<std::string>& command,
                   StreamChoice streams, Result& result, HeadStart head_start) {
    const auto signals = head_start.signals ? std::move(head_start.signals) : std::make_unique<SignalInbox>();
    Oversight oversight(policy, host);
    try {
        object_to_service_limits(policy);
        Run run(policy, command, streams, *signals, oversight, result);
        launch(oversight.admit_program(command, result.id), host, oversight, command, run, result,
               std::move(head_start));
    } catch (const std::exception& error) {
        set_refused(result, error);
        oversight.end(command, result);
        throw;
    }
    oversight.end(command, result);
}

}  // namespace agentbox
