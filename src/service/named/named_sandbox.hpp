#pragma once

#include <set>

#include "service/command/remote_command.hpp"
#include "service/control/listener.hpp"
#include "service/control/start.hpp"
#include "service/named/autosave.hpp"
#include "service/named/drain.hpp"
#include "service/named/host_follower.hpp"
#include "service/named/notice_board.hpp"
#include "stdio/signals.hpp"
#include "supervisor/publish_hint.hpp"

namespace agentbox::service {

/// The process behind a named sandbox: a supervisor that stays, and runs the commands of its clients.
class NamedSandbox final : public Workload {
public:
    /// Takes the name, or throws.
    NamedSandbox(const std::string& name, Policy policy, Host host, control::Link& starter, Tie tie);

    /// Returns when nothing is left of the sandbox. Throws if it never stood.
    void live();

private:
    using Commands = std::list<RemoteCommand>;

    /// Why the sandbox is ending, if not for a limit that its commands share.
    struct Cause {
        std::string text;
        Reason reason;
    };

    // named_sandbox.cpp: the sandbox
    void run(Supervisor& supervisor) override;
    void keep_unless_stopped();
    void hear_of_ready() override;
    void watch(Poller& poller);
    void watch_own_limits(Poller& poller);
    void serve(control::Link& client, control::Link::Received request);
    Description describe() const;
    void begin_to_end(Cause cause);
    bool is_ending() const;
    void give_own_verdict();
    void say_goodbye();

    // commands.cpp: its commands
    void hear(Channel::Received received) override;
    void start_commands();
    void answer_commands();
    void tell_of_ending(Result& result) const;
    void answer(Commands::iterator command);
    void settle_last_commands();
    void share_notices();

    const SignalInbox signals_;
    NoticeBoard notices_;
    Policy policy_;
    Host host_;
    std::vector<std::string> label_;
    control::Link& starter_;
    Tie tie_;
    std::optional<ControlListener> listener_;
    AuditTrail audit_;
    Result result_;
    Description description_;
    Supervisor* supervisor_ = nullptr;
    std::optional<HostFollower> follower_;  ///< there while the sandbox stands
    std::optional<Autosave> autosave_;      ///< there while it has changes to lose

    Commands commands_;
    std::set<protocol::JobId> live_jobs_;
    protocol::JobId last_job_ = protocol::sole_job;
    PublishHint publish_hint_{policy_};
    Drain drain_;
    ClosingLinks closing_links_;

    std::optional<Clock::time_point> ready_at_;
    Clock::time_point used_at_;
    bool had_jobs_ = false;  ///< in the last turn
    std::optional<Cause> cause_;
    Clock::time_point kill_at_;
    std::list<control::Link> stoppers_;
};

}  // namespace agentbox::service
