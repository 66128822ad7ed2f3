#pragma once

#include <map>

#include "core/channel.hpp"
#include "jobs/job_meter.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Init's hold on several jobs at once.
///
/// Each job has a reaper: a copy of init that leads the job's session and adopts its orphans, so that the
/// job is exactly the reaper's descendants, whatever they do. A reaper leaves when the last of them has.
/// If it is killed, by us or by a command, they become our children, and we kill every such stray.
class Reapers {
public:
    /// What a reaper does, given its channel to us and the job's Spawn.
    using Life = std::function<void(Channel& init, Channel::Received& spawn)>;

    /// `oom_score` is init's oom_score_adj, by which reapers and their commands get a higher score than init.
    Reapers(const Channel& supervisor, Life life, Fd oom_score)
        : supervisor_(supervisor), life_(std::move(life)), oom_score_(std::move(oom_score)) {}

    /// Forks the next job's reaper, unless a job is running. So no command ever meets one that waits.
    void fork_ahead();
    void dismiss_waiting();
    /// Gives the job a reaper. Tells the supervisor if that fails, or if its life throws.
    void start(Channel::Received spawn);
    void pass_on(const protocol::Signal& signal) const;
    void end(protocol::JobId job);
    void free_memory(const protocol::FreeMemory& request);

    /// In a reaper: how many others there were at its birth.
    size_t siblings() const { return siblings_; }

    /// Passes what the reapers say on to the supervisor.
    void watch(Poller& poller);
    /// Takes what wait4 said of any child.
    void note_change(pid_t child, const protocol::Waited& waited);
    /// Comes after each round of reaping, and reports the jobs that are empty.
    void kill_strays();

private:
    struct Reaper {
        pid_t pid;
        Channel channel;
        JobMeter meter;
        Limits own_limits;
        bool has_reported_end = false;
        bool is_killed = false;
        bool was_over_memory = false;
    };

    /// Without a Spawn, the reaper waits for one.
    Reaper fork_reaper(std::optional<Channel::Received> spawn);
    [[noreturn]] void become_reaper(Fd init, std::optional<Channel::Received> spawn);
    void kill_below_strays() const;
    bool is_reaper(pid_t child) const;
    void listen_to(Reaper& reaper) const;
    void watch_own_limits(Poller& poller);
    static void hold_to_own_limits(Reaper& reaper);
    static void kill_job(Reaper& reaper, protocol::Breach breach);

    const Channel& supervisor_;
    Life life_;
    std::optional<Reaper> waiting_;
    std::map<protocol::JobId, Reaper> reapers_;
    std::vector<protocol::Emptied> reaperless_;  ///< the last reports of jobs that may still have strays
    Clock::time_point next_sweep_;
    Clock::time_point next_look_;
    Fd oom_score_;
    size_t siblings_ = 0;
};

}  // namespace agentbox
