#pragma once

#include <deque>
#include <set>

#include "broker/call_listener.hpp"
#include "broker/folder_rebuild.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Answers the system calls that seccomp puts to init, which has no more rights than the command: renames
/// and hard links where there is an overlay, and requests to stop a tracee as it exits.
class InitBroker {
public:
    /// `listener` may be empty.
    explicit InitBroker(Fd listener);

    /// A rebuild advances a little at each turn, so that init goes on with its other work.
    void watch(Poller& poller);
    /// Leaves the folder that is being rebuilt as the command knew it.
    void stop();

private:
    void answer();
    void advance();
    CallVerdict admit_exit_tracer(pid_t tracer, pid_t tracee);

    CallListener listener_;
    std::deque<seccomp_notif> renames_;  ///< of folders; the first is being prepared
    std::vector<FolderRebuild> rebuilds_;
    std::set<pid_t> exit_tracers_;
};

}  // namespace agentbox
