#pragma once

#include "isolation/broker.hpp"
#include "isolation/sandbox.hpp"
#include "supervisor/feature.hpp"
#include "supervisor/signals.hpp"
#include "supervisor/streams.hpp"
#include "supervisor/verdict.hpp"

namespace agentbox {

using Features = std::vector<std::unique_ptr<Feature>>;

/// One sandbox's life, from outside: spawn, watch, destroy.
class Supervisor final : private Controls {
public:
    /// `sandbox` has been given `plan`. `cgroup` may be null.
    Supervisor(Sandbox& sandbox, const Plan& plan, const Cgroup* cgroup, const Features& features,
               const SignalInbox& signals, StreamChoice choice, Result& result);

    /// Runs the command to its end and fills the result. Throws if it could not be started.
    void run(const std::vector<std::string>& command);

private:
    const Consumption& consumption() const override { return monitor_->consumption(); }
    void end_run(Reason reason) override;

    void watch(Wakeups& wakeups);
    void hear(Channel::Received received);
    void on_ready(const protocol::Ready& ready, std::vector<Fd> descriptors);
    void on_stopped();
    void on_signal(int number);
    void on_timeout();
    void check_limits();
    void signal(int number, protocol::Audience audience);
    void end_sandbox();
    void drain_output();
    void record_usage();

    const Plan& plan_;
    const Cgroup* cgroup_;
    const Features& features_;
    const SignalInbox& signals_;
    Result& result_;
    const Clock::time_point start_ = Clock::now();

    Sandbox& sandbox_;
    Streams streams_;
    std::optional<Monitor> monitor_;
    std::optional<Broker> broker_;

    Ending ending_;
    std::optional<protocol::SetupFailed> setup_failure_;
    std::optional<protocol::Emptied> totals_;
    bool is_ready_ = false;
    std::optional<Clock::time_point> kill_at_;     ///< the end of the grace after SIGTERM
    std::optional<Clock::time_point> give_up_at_;  ///< set once init has been told to end everything
    std::optional<Clock::time_point> asked_to_suspend_at_;
};

}  // namespace agentbox
