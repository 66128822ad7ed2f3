#pragma once

#include <list>

#include "broker/broker.hpp"
#include "core/sandbox.hpp"
#include "lifecycle/delivery.hpp"
#include "supervisor/services.hpp"
#include "supervisor/verdict.hpp"

namespace agentbox {

class Supervisor;

/// What a sandbox is for: one run, a named sandbox's many commands, or a pool's wait for one.
class Workload {
public:
    virtual ~Workload() = default;

    /// Init is setting up. Keeps the event loop going until the sandbox is over. Comes again, with a new
    /// sandbox, if it throws an error that set-up can fall back from.
    virtual void run(Supervisor& supervisor) = 0;
    /// A message about a command. The sole job's end is the supervisor's business, and does not come here.
    virtual void hear(Channel::Received received) = 0;
    virtual void hear_of_ready() {}
    /// The sandbox is being built ahead of its use, and the services must wait for `Supervisor::wake`.
    virtual bool is_early() const { return false; }
    /// An early sandbox is about to be built from `plan`.
    virtual void preview(const Plan& /*plan*/) {}
    virtual void release_terminal() {}
};

/// One sandbox's life, from outside: set-up, the services, the limits that its commands share, the end.
class Supervisor final : public Controls {
public:
    struct Parts {
        Sandbox& sandbox;  ///< has been given `plan`
        const Plan& plan;
        const Cgroup* cgroup;  ///< may be null
        Services& services;
    };

    Supervisor(const Parts& parts, Workload& workload);

    Sandbox& sandbox() { return sandbox_; }
    const Plan& plan() const { return plan_; }
    Services& services() const { return services_; }
    /// Every wall stands, and any guest has booted.
    bool is_ready() const { return is_ready_; }
    bool is_ending() const { return give_up_at_.has_value(); }
    bool is_over() const;
    bool holds_streams() const { return on_end_while_held_ != nullptr; }
    bool is_paused() const { return is_paused_; }
    /// Those among several that still have a process.
    size_t job_count() const { return job_count_; }
    bool has_cgroup() const { return cgroup_ != nullptr; }

    /// One turn of the event loop. An empty sandbox needs no watch on its limits.
    void watch(Poller& poller, bool expects_processes = true);
    /// An early sandbox's services, prepared by now, get attached.
    void wake();
    /// As `Services::admit`. `folder` is where the command starts inside.
    [[nodiscard]] bool admit(const std::vector<std::string>& command, const Path& folder, Result& result,
                             const std::function<void(Poller&)>& meanwhile = {});
    /// Init reads it only once every wall stands. `streams` become the sandbox's user's. A sole job
    /// starts the clock of `record_usage` anew.
    void spawn(protocol::Spawn request, const std::vector<int>& streams);
    void signal(const protocol::Signal& signal);
    void end_job(protocol::JobId job);
    /// Kills everything. The first limit that is given counts as the cause.
    void end(const Delivery& cause = {});

    /// Once it is over: makes sure of that. Throws if it never stood.
    void conclude();
    /// After a failure of our own: kills everything, and says whether the command may have run.
    bool abandon();
    /// How the sole job ended, and the limit that ended the sandbox.
    const Ending& ending() const { return ending_; }
    /// Gives a command its verdict and the services' reports. `limits` are those that it ran under.
    void judge(Ending ending, const Delivery& delivery, const Limits& limits, const std::string& program,
               Result& result);
    /// What the whole sandbox has used.
    void record_usage(Result& result) const;
    void report(Result& result) const;
    /// After `conclude`: the services' last step.
    void finish(Result& result) const;

    const Consumption& consumption() const override;
    std::vector<uint16_t> listening_ports() const override;
    void end_run(Reason reason) override { end({.limit = reason}); }
    void pause(bool is_wanted) override;
    void hold_streams(std::function<void()> on_end) override;
    void release_streams() override { on_end_while_held_ = nullptr; }
    bool was_removed(const Path& path) const override { return removed_.contains(path); }

private:
    void hear(Channel::Received received);
    void add_broker(std::vector<Fd> descriptors);
    void attach();
    void check_limits();
    void watch_limits(Poller& poller, bool expects_processes);
    void take_census();
    void end_hold();
    Consumption take_new_refusals();
    // supervisor_jobs.cpp
    void note_job_started();
    void note_job_report(const protocol::Message& message);
    void relieve_memory();

    Sandbox& sandbox_;
    const Plan& plan_;
    const Cgroup* cgroup_;
    Services& services_;
    Workload& workload_;
    Clock::time_point start_ = Clock::now();

    std::optional<Monitor> monitor_;  ///< there once the services are attached
    std::set<Path> removed_;
    std::list<Broker> brokers_;
    Ending ending_;
    Consumption told_;  ///< to any command so far
    std::optional<protocol::SetupFailed> setup_failure_;
    std::optional<protocol::Emptied> totals_;
    bool is_early_;
    bool is_ready_ = false;
    bool is_paused_ = false;
    std::optional<Clock::time_point> give_up_at_;   ///< set once init has been told to end everything
    std::optional<Clock::time_point> next_census_;  ///< set while we doubt that every process is gone
    Clock::time_point watches_from_;
    std::optional<Clock::time_point> watches_until_;  ///< set once every process is seen to be gone
    std::function<void()> on_end_while_held_;

    bool has_several_jobs_ = false;
    size_t job_count_ = 0;
    uint64_t jobs_killed_for_memory_ = 0;
    std::optional<Clock::time_point> over_memory_since_;
    Clock::time_point next_request_to_free_;
};

}  // namespace agentbox
