#pragma once

#include <map>

#include "isolation/channel.hpp"
#include "isolation/job_meter.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Init's hold on several jobs at once.
///
/// Each job has a keeper: a copy of init that leads the job's session and adopts its orphans, so that the
/// job is exactly the keeper's descendants, whatever they do. A keeper leaves when the last of them has.
/// If it is killed, by us or by a command, they become our children, and we kill every such stray.
class Keepers {
public:
    /// What a keeper does, given its channel to us and the job's Spawn.
    using Life = std::function<void(Channel& init, Channel::Received& spawn)>;

    Keepers(const Channel& supervisor, Life life) : supervisor_(supervisor), life_(std::move(life)) {}

    /// Init's oom_score_adj, by which keepers and their commands get a higher score than init.
    void rank_for_oom_killer(Fd own_score) { oom_score_ = std::move(own_score); }
    /// Forks the next job's keeper, unless a job is running. So no command ever meets one that waits.
    void fork_ahead();
    void dismiss_waiting();
    /// Gives the job a keeper. Tells the supervisor if that fails, or if its life throws.
    void start(Channel::Received spawn);
    void pass_on(const protocol::Signal& signal) const;
    void end(protocol::JobId job);
    void free_memory(const protocol::FreeMemory& request);

    /// In a keeper: how many others there were at its birth.
    size_t siblings() const { return siblings_; }

    /// Passes what the keepers say on to the supervisor.
    void watch(Wakeups& wakeups);
    /// Takes what wait4 said of any child.
    void note_change(pid_t child, const protocol::Waited& waited);
    /// Comes after each round of reaping, and reports the jobs that are empty.
    void kill_strays();

private:
    struct Keeper {
        pid_t pid;
        Channel channel;
        JobMeter meter;
        Limits own_limits;
        bool has_reported_end = false;
        bool is_killed = false;
        bool was_over_memory = false;
    };

    /// Without a Spawn, the keeper waits for one.
    Keeper fork_keeper(std::optional<Channel::Received> spawn);
    [[noreturn]] void become_keeper(Fd init, std::optional<Channel::Received> spawn);
    void kill_below_strays() const;
    bool is_keeper(pid_t child) const;
    void listen_to(Keeper& keeper) const;
    void watch_own_limits(Wakeups& wakeups);
    static void hold_to_own_limits(Keeper& keeper);
    static void kill_job(Keeper& keeper, protocol::Breach breach);

    const Channel& supervisor_;
    Life life_;
    std::optional<Keeper> waiting_;
    std::map<protocol::JobId, Keeper> keepers_;
    std::vector<protocol::Emptied> keeperless_;  ///< the last reports of jobs that may still have strays
    Clock::time_point next_sweep_;
    Clock::time_point next_look_;
    Fd oom_score_;
    size_t siblings_ = 0;
};

}  // namespace agentbox
