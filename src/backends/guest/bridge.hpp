#pragma once

#include <set>

#include "backends/guest/host_ports.hpp"
#include "backends/guest/launch.hpp"
#include "backends/guest/monitor_cpus.hpp"
#include "backends/guest/terminals.hpp"
#include "core/channel.hpp"
#include "core/handles.hpp"

namespace agentbox::guest {

/// The outer init of a sandbox that has a guest. It passes messages between the supervisor and the guest's
/// init, with a stream over the link in place of each descriptor. It never waits for the guest, and trusts
/// none of what it hears.
class Bridge {
public:
    /// Starts the monitor, and gives up our own privileges. `usage` is a file for the guest's GuestUsage.
    Bridge(const Setup& setup, Channel& supervisor, Handover handover, Fd socket_requests, Fd usage);

    /// Returns when the guest has ended, or should. Throws if it does not boot, or breaks the protocol.
    void serve();
    bool has_started_command() const { return has_started_command_; }
    /// Returns what the guest said of its processes at the end.
    protocol::Emptied kill_monitor() const;

private:
    Bridge(const Setup& setup, Channel& supervisor, Launched monitor, Fd socket_requests);

    void watch(Poller& poller);
    void watch_supervisor(Poller& poller);
    void hear_supervisor(Channel::Received received);
    void attach_streams(const protocol::Spawn& spawn, std::vector<Fd> descriptors);
    void hear_guest(const Frame& frame);
    void pass_report(protocol::Message message);
    void expect_emptied(protocol::JobId job);
    bool is_news(const protocol::Message& message);
    void report_ready();
    [[noreturn]] void fail_boot(std::string_view what);

    const Setup& setup_;
    Channel& supervisor_;
    Handover handover_;
    Fd usage_;
    Console console_;
    Link link_;
    Multiplexer streams_{link_, Multiplexer::Side::host};
    HostPorts ports_;
    HostTerminals terminals_{link_, streams_};
    MonitorCpus cpus_;

    std::set<protocol::JobId> live_jobs_;
    std::set<protocol::JobId> awaiting_end_;
    std::set<protocol::JobId> awaiting_terminal_;
    std::map<protocol::JobId, Clock::time_point> due_to_empty_;
    std::optional<StreamId> attached_terminal_;  ///< for the guest's next message
    std::deque<Channel::Received> reports_;      ///< on their way to the supervisor
    std::optional<Clock::time_point> deadline_;  ///< of the boot, and then of the end
    /// The supervisor stops the clock when it hears this, so it hears it only once the guest is dead.
    std::optional<protocol::Message> sole_jobs_end_;
    std::optional<protocol::Emptied> totals_;
    bool is_ready_ = false;
    bool was_made_ahead_ = false;  ///< of its command, as in a pool
    bool is_pooled_run_ = false;
    bool is_abandoned_ = false;
    bool has_started_command_ = false;
};

}  // namespace agentbox::guest
