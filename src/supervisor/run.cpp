#include "supervisor/run.hpp"

#include "stdio/command_io.hpp"
#include "supervisor/interactive.hpp"
#include "supervisor/launch.hpp"
#include "supervisor/publish_hint.hpp"
#include "sys/notice.hpp"

namespace agentbox {
namespace {

using namespace protocol;

/// One command in a sandbox of its own, with its CommandIo in this process.
class Run final : public Workload, private CommandIo::Control {
public:
    Run(const Policy& policy, const std::vector<std::string>& command, StreamChoice streams,
        const SignalInbox& signals, Result& result)
        : policy_(policy),
          command_(command),
          streams_(std::move(streams)),
          signals_(signals),
          result_(result) {}

    void run(Supervisor& supervisor) override {
        supervisor_ = &supervisor;
        const Plan& plan = supervisor.plan();
        io_.reset();
        if (!supervisor.admit(command_, plan.start_folder, result_)) return;
        CommandIo& io = io_.emplace(static_cast<Control&>(*this), &signals_, streams_, result_);
        Spawn spawn{command_, plan.environment, plan.start_folder.str()};
        const std::vector<int> descriptors = io.streams().describe(spawn);
        limits_ = plan.limits.wanted;
        if (is_interactive_shell(spawn)) {
            limits_ = limits_for_shell(limits_, policy_);
            io.warn_of_limits();
            mark_prompt(spawn, plan);
            keep_shells_changes(supervisor, policy_);
        }
        if (!plan.abilities.has_guest) io.start_clock(limits_.timeout);
        supervisor.spawn(std::move(spawn), descriptors);
        try {
            see_through(supervisor, io);
        } catch (const std::exception& error) {
            if (!supervisor.abandon()) throw;
            io.release_terminal();
            notice(set_abandoned(result_, error));
        }
    }

    void hear(Channel::Received received) override {
        if (job_of(received.message) != sole_job) fail("the sandbox's init sent a message out of turn");
        if (std::holds_alternative<TerminalOpened>(received.message)) {
            io_->hear_of_terminal(std::move(received.descriptors));
        } else if (!supervisor_->holds_streams()) {
            io_->hear_of_stop();
        }
    }

    void hear_of_ready() override {
        const Plan& plan = supervisor_->plan();
        if (plan.abilities.has_guest) io_->start_clock(limits_.timeout);  // a boot has its own limit
        io_->start_streams(limits_.output);
    }

    void release_terminal() override {
        if (io_) io_->release_terminal();
    }

private:
    void see_through(Supervisor& supervisor, CommandIo& io) {
        io.streams().close_inner_ends();
        for (Poller poller; !supervisor.is_over(); io.check_output()) {
            if (!supervisor.holds_streams()) io.watch_streams(poller);
            supervisor.watch(poller);
            publish_hint_.watch(poller, supervisor);
            if (!supervisor.is_ending()) io.watch_signals_and_clock(poller);
            poller.wait();
        }

        supervisor.conclude();
        supervisor.record_usage(result_);
        supervisor.judge(supervisor.ending(), io.finish(), limits_, command_.front(), result_);
        supervisor.finish(result_);
    }

    void signal(int number, Audience audience) override { supervisor_->signal({number, audience}); }
    void kill(const Delivery& cause) override { supervisor_->end(cause); }
    bool has_ended() const override { return supervisor_->is_ending(); }

    const Policy& policy_;
    const std::vector<std::string>& command_;
    StreamChoice streams_;
    const SignalInbox& signals_;
    Result& result_;
    Supervisor* supervisor_ = nullptr;
    Limits limits_;
    std::optional<CommandIo> io_;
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
    object("changes.autosave", policy.service.autosave == ServicePolicy().autosave);
}

}  // namespace

Result new_result() {
    constexpr size_t id_length = 10;
    Result result;
    result.id = random_name(id_length);
    return result;
}

void run_sandboxed(Policy policy, Host host, const std::vector<std::string>& command,
                   const StreamChoice& streams, Result& result, HeadStart head_start) {
    const auto signals = head_start.signals ? std::move(head_start.signals) : std::make_unique<SignalInbox>();
    AuditTrail audit(policy, host);
    try {
        object_to_service_limits(policy);
        audit.open();
        ask_about_program(policy, host, command, result);
        Run run(policy, command, streams, *signals, result);
        launch(policy, host, audit, command, run, result, std::move(head_start));
    } catch (const std::exception& error) {
        set_refused(result, error);
        audit.record_end(command, result);
        throw;
    }
    audit.record_end(command, result);
}

}  // namespace agentbox
