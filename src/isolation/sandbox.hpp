#pragma once

#include "isolation/channel.hpp"
#include "isolation/handles.hpp"
#include "plan/plan.hpp"
#include "sys/error.hpp"

namespace agentbox {

/// This host cannot give a root caller's sandbox an unprivileged id.
class NoStandIn : public Error {
public:
    using Error::Error;
};

/// The supervisor's hold on one init. Call with all signals blocked and no other thread running.
class Sandbox {
public:
    /// Starts init, in `cgroup` if that is a descriptor, and returns while it is still setting up.
    Sandbox(const Plan& plan, int cgroup);
    Sandbox(const Sandbox&) = delete;
    /// Ends every process, and waits for that.
    ~Sandbox();

    pid_t init_pid() const { return init_; }
    Channel& channel() { return *channel_; }
    Handles& handles() { return handles_; }

    /// Sorts the descriptors of a Ready message into `handles`.
    void accept(const protocol::Ready& ready, std::vector<Fd> descriptors);
    /// Tells init to kill everything, report its totals and leave.
    void hang_up();
    /// Init has reported that it is alone and leaving. Spares us the wait while the kernel takes its mounts
    /// apart.
    void leave_to_exit();
    /// When this returns, no process is left.
    void kill_and_wait();

private:
    const Plan& plan_;
    pid_t init_ = -1;
    bool is_reaped_ = false;
    std::optional<Channel> channel_;
    Handles handles_;
};

}  // namespace agentbox
