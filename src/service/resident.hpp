#pragma once

#include <set>

#include "service/door.hpp"
#include "service/drain.hpp"
#include "service/host_follower.hpp"
#include "service/notice_board.hpp"
#include "service/remote_command.hpp"
#include "service/start.hpp"
#include "supervisor/publish_hint.hpp"
#include "supervisor/signals.hpp"

namespace agentbox::service {

/// The process behind a named sandbox: a supervisor that stays, and runs the commands of its clients.
class Resident final : public Tenant {
public:
    /// Takes the name, or throws.
    Resident(const std::string& name, Policy policy, Host host, control::Link& starter, Tie tie);

    /// Returns when nothing is left of the sandbox. Throws if it never stood.
    void live();

private:
    using Commands = std::list<RemoteCommand>;

    /// Why the sandbox is ending, if not for a limit that its commands share.
    struct Cause {
        std::string text;
        Reason reason;
    };

    // resident.cpp: the sandbox
    void occupy(Supervisor& supervisor) override;
    void keep_unless_stopped();
    void hear_of_ready() override;
    void watch(Wakeups& wakeups);
    void watch_own_limits(Wakeups& wakeups);
    void hear_knock();
    void serve(control::Link& client, control::Link::Received request);
    Description describe() const;
    void begin_to_end(Cause cause);
    bool is_ending() const;
    void give_own_verdict();
    void say_goodbye();

    // resident_commands.cpp: its commands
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
    std::optional<Door> door_;
    Oversight oversight_;
    Result result_;
    Description description_;
    Supervisor* supervisor_ = nullptr;
    std::optional<HostFollower> follower_;  ///< there while the sandbox stands

    Commands commands_;
    std::set<protocol::JobId> live_jobs_;
    protocol::JobId last_job_ = protocol::sole_job;
    PublishHint publish_hint_{policy_};
    Drain drain_;
    Farewells farewells_;

    std::optional<Clock::time_point> ready_at_;
    Clock::time_point used_at_;
    bool had_jobs_ = false;  ///< in the last turn
    std::optional<Cause> cause_;
    Clock::time_point kill_at_;
    std::list<control::Link> stoppers_;
};

}  // namespace agentbox::service
