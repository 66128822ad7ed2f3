#pragma once

#include <deque>

#include "backends/guest/guest_init.hpp"
#include "backends/guest/guest_ports.hpp"
#include "backends/guest/listening_ports.hpp"
#include "backends/guest/terminals.hpp"
#include "core/channel.hpp"

namespace agentbox::guest {

/// The guest's end of the link. To init it is the supervisor.
class Relay {
public:
    Relay(Fd link, Kernel& kernel);

    /// Waits for the bridge's first message.
    protocol::Build receive_build();
    [[noreturn]] void serve(Fd init);

private:
    struct Job {
        std::optional<StreamId> input;
        std::vector<StreamId> outputs;
        bool is_abandoned = false;  ///< nobody may be reading its output any more
    };

    void watch(Poller& poller);
    void hear_bridge(const Frame& frame);
    void attach(const Frame& frame);
    void tell_init(protocol::Message message);
    void hear_init(Channel::Received received);
    bool must_wait(const protocol::Message& message) const;
    void release_reports();
    void report_usage();
    void report_ports();

    Kernel& kernel_;
    Link link_;
    Multiplexer streams_{link_, Multiplexer::Side::guest};
    GuestPorts ports_{link_, streams_};
    GuestTerminals terminals_;
    std::optional<Channel> init_;

    std::vector<std::pair<StreamId, Fd>> attached_;  ///< for the next message to init
    std::map<protocol::JobId, Job> jobs_;
    std::deque<protocol::Message> reports_;  ///< from init, each job's in order
    bool has_hung_up_ = false;
    GuestUsage usage_;
    Clock::time_point next_usage_at_;
    ListeningPorts listening_{};
    Clock::time_point next_ports_at_;
};

}  // namespace agentbox::guest
