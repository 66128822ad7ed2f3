#pragma once

#include "isolation/channel.hpp"
#include "isolation/handles.hpp"
#include "plan/plan.hpp"
#include "sys/error.hpp"
#include "sys/mount_watch.hpp"

namespace agentbox {

/// This host cannot give a root caller's sandbox an unprivileged id.
class NoStandIn : public Error {
public:
    using Error::Error;
};

/// The supervisor's hold on one init. Call with all signals blocked and no other thread running.
class Sandbox {
public:
    /// Starts init, in `cgroup` if that is a descriptor. That comes before planning, so that the slow
    /// namespaces are made meanwhile, and so that init's memory holds no credential fetched for the run.
    Sandbox(Isolation isolation, int cgroup);
    Sandbox(const Sandbox&) = delete;
    /// Ends every process, and waits for that.
    ~Sandbox();

    /// Init copies the host's mounts as it starts. If they have changed since, a plan that was made from the
    /// new ones could leave uncovered a file that only init's copy shows. Answers once.
    bool has_outdated_mounts();
    /// Hands init its plan, and returns while it is still setting up.
    void build(const Plan& plan);

    pid_t init_pid() const { return init_; }
    Channel& channel() { return *channel_; }
    Handles& handles() { return handles_; }

    /// Sorts the descriptors of a Ready message into `handles`.
    void accept(const protocol::Ready& ready, std::vector<Fd> descriptors);
    /// An overlay remembers each name that it has looked up, whatever the host does to it since. This makes
    /// all of them forget those that are not in use.
    void drop_unused_names() const;
    /// The top of an overlay as the command sees it, by its place among the plan's overlays.
    int overlay_top(size_t index) const { return overlay_tops_.at(index).get(); }
    /// Tells init to kill everything, report its totals and leave.
    void hang_up();
    /// Init is leaving, and the kernel takes its mounts apart. Moves that work out of our way. We still wait
    /// for it in the end, since an orphan stays a zombie where the first process reaps nothing.
    void leave_to_exit() const;
    /// When this returns, no process is left.
    void kill_and_wait();

private:
    void assist_set_up(const Plan& plan);

    bool has_namespaces_;
    std::optional<MountWatch> mount_watch_;
    std::optional<Path> host_scratch_;
    size_t listeners_ = 0;
    pid_t init_ = -1;
    bool is_reaped_ = false;
    std::optional<Channel> channel_;
    Handles handles_;
    std::vector<Fd> overlay_tops_;
};

}  // namespace agentbox
