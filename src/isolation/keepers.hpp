#pragma once

#include <map>

#include "isolation/channel.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Init's hold on several jobs at once.
///
/// Each job has a keeper: a copy of init that leads the job's session and adopts its orphans, so that the
/// job is exactly the keeper's descendants, whatever they do. A keeper leaves when the last of them has.
/// If it is killed, by us or by a command, they become our children, and we kill every such stray.
class Keepers {
public:
    explicit Keepers(const Channel& supervisor) : supervisor_(supervisor) {}

    /// Runs `life` in a new keeper, with its channel to us. Tells the supervisor if that fails or throws.
    void start(protocol::JobId job, const std::function<void(Channel& init)>& life);
    void pass_on(const protocol::Signal& signal) const;
    void end(protocol::JobId job) const;

    /// Passes what the keepers say on to the supervisor.
    void watch(Wakeups& wakeups);
    /// Takes what waitpid said of any child.
    void note_change(pid_t child, int status);
    /// Comes after each round of reaping, and reports the jobs that are empty.
    void kill_strays();

private:
    struct Keeper {
        pid_t pid;
        Channel channel;
        bool has_reported_end = false;
    };

    [[noreturn]] void become_keeper(protocol::JobId job, Fd init, const std::function<void(Channel&)>& life);
    void listen_to(Keeper& keeper) const;

    const Channel& supervisor_;
    std::map<protocol::JobId, Keeper> keepers_;
    std::vector<protocol::JobId> keeperless_;  ///< jobs that may still have strays
};

}  // namespace agentbox
