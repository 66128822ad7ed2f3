#pragma once

#include "isolation/confine.hpp"
#include "isolation/init_broker.hpp"
#include "isolation/keepers.hpp"

namespace agentbox {

/// Init once the walls stand: starts commands, signals them and reaps.
///
/// It looks after the sole job itself. For each of several jobs it forks a keeper, which runs this same
/// loop with init in the place of the supervisor.
class Jobs {
public:
    Jobs(const Plan& plan, const Filters& filters, Channel& supervisor, Fd socket_requests, Fd listener = {})
        : plan_(plan),
          filters_(filters),
          supervisor_(supervisor),
          socket_requests_(std::move(socket_requests)),
          broker_(std::move(listener)),
          keepers_(supervisor, std::bind_front(&Jobs::keep, this)) {}
    Jobs(const Jobs&) = delete;

    void rank_for_oom_killer(Fd own_score) { keepers_.rank_for_oom_killer(std::move(own_score)); }
    /// Returns when the supervisor hangs up, or a command that ends the sandbox has ended.
    void serve();
    bool has_started_command() const { return has_started_command_; }

private:
    void obey(Channel::Received received);
    void start(const protocol::Spawn& request, const std::vector<Fd>& streams);
    void keep(Channel& init, Channel::Received& request);
    void deliver(const protocol::Signal& signal);
    void signal_everyone(int number) const;
    void reap();
    void add_rest_of_job(protocol::Waited& waited);
    bool is_finished() const;

    const Plan& plan_;
    const Filters& filters_;
    Channel& supervisor_;
    Fd socket_requests_;
    InitBroker broker_;
    Keepers keepers_;
    protocol::JobId job_ = protocol::sole_job;
    std::optional<pid_t> command_;
    std::optional<JobMeter> meter_;  ///< a keeper's
    Clock::time_point started_at_ = Clock::now();
    bool has_started_command_ = false;
    bool ends_with_command_ = false;
    bool has_children_ = false;
    bool is_paused_ = false;
};

/// In init or a keeper: returns when no process is left below it.
protocol::Emptied kill_all_processes(const Plan& plan);

}  // namespace agentbox
