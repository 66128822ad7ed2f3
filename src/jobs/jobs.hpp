#pragma once

#include "broker/init_broker.hpp"
#include "core/spawn.hpp"
#include "jobs/reapers.hpp"

namespace agentbox {

/// Init once the walls stand: starts commands, signals them and reaps.
///
/// It looks after the sole job itself. For each of several jobs it forks a reaper, which runs this same
/// loop with init in the place of the supervisor.
class Jobs {
public:
    /// As `spawn_command`, which is the usual one.
    using Spawner = std::function<std::optional<pid_t>(const Spec&, const Channel&, const protocol::Spawn&,
                                                       const std::vector<Fd>&, const BeforeExec&)>;
    struct Descriptors {
        Fd socket_requests;
        Fd calls;      ///< for an InitBroker
        Fd oom_score;  ///< init's own
    };

    Jobs(const Spec& spec, Channel& supervisor, Descriptors descriptors, Spawner spawn = {});
    Jobs(const Jobs&) = delete;

    /// Returns when the supervisor hangs up, or a command that ends the sandbox has ended.
    void serve();
    bool has_started_command() const { return has_started_command_; }

private:
    void obey(Channel::Received received);
    void start(const protocol::Spawn& request, const std::vector<Fd>& streams);
    void run_reaper(Channel& init, Channel::Received& request);
    void deliver(const protocol::Signal& signal);
    void signal_everyone(int number) const;
    void reap();
    void add_rest_of_job(protocol::Waited& waited);
    bool is_finished() const;

    const Spec& spec_;
    Spawner spawn_;
    Channel& supervisor_;
    Fd socket_requests_;
    InitBroker broker_;
    Reapers reapers_;
    protocol::JobId job_ = protocol::sole_job;
    std::optional<pid_t> command_;
    std::optional<JobMeter> meter_;  ///< a reaper's
    Clock::time_point started_at_ = Clock::now();
    bool has_started_command_ = false;
    bool ends_with_command_ = false;
    bool has_children_ = false;
    bool is_paused_ = false;
};

/// In init or a reaper: returns when no process is left below it.
protocol::Emptied kill_all_processes();

}  // namespace agentbox
