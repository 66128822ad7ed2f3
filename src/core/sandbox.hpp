#pragma once

#include "core/init_process.hpp"

namespace agentbox {

/// This host cannot run root's sandbox as an unprivileged user.
class IdMappingUnavailable : public Error {
public:
    using Error::Error;
};

/// The supervisor's hold on one init.
class Sandbox {
public:
    Sandbox(InitProcess init, bool has_namespaces)
        : has_namespaces_(has_namespaces),
          init_(init.pid),
          channel_(std::move(init.socket), largest_report) {}
    Sandbox(const Sandbox&) = delete;
    /// Ends every process, and waits for that.
    ~Sandbox();

    /// Hands init its spec, and returns while it is still setting up.
    void build(protocol::Build build, const std::vector<int>& backend_descriptors = {});
    /// Sorts the descriptors of a Ready message into `handles`.
    void accept(const protocol::Ready& ready, std::vector<Fd> descriptors);

    pid_t init_pid() const { return init_; }
    Channel& channel() { return channel_; }
    Handles& handles() { return handles_; }

    /// An overlay remembers each name that it has looked up, whatever the host does to it since. This makes
    /// all of them forget those that are not in use.
    void drop_unused_names() const;

    /// Tells init to kill everything, report its totals and leave.
    void hang_up() const;
    /// When this returns, no process is left.
    void kill_and_wait();
    /// Where there is no pid namespace: ends what a killed init has left behind.
    std::function<void()> clean_up;

private:
    void assist_set_up(const Spec& spec);

    bool has_namespaces_;
    pid_t init_;
    Channel channel_;
    Handles handles_;
    size_t listeners_ = 0;
    bool is_reaped_ = false;
};

}  // namespace agentbox
