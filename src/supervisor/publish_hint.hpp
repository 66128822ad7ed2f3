#pragma once

#include <set>

#include "backends/guest/listening_ports.hpp"
#include "supervisor/supervisor.hpp"

namespace agentbox {

/// A server inside prints an address on localhost that the host cannot reach. This names the flag, once a
/// port has stayed open for longer than a test keeps one.
class PublishHint {
public:
    /// `policy` outlives this.
    explicit PublishHint(const Policy& policy) : policy_(policy) {}

    /// Each turn of the event loop, while the sandbox has processes.
    void watch(Poller& poller, Supervisor& supervisor);

private:
    void look(Supervisor& supervisor);

    const Policy& policy_;
    std::optional<Clock::time_point> next_look_;
    std::map<uint16_t, Clock::time_point> open_since_;
    std::set<uint16_t> named_;
    size_t hints_ = 0;
};

}  // namespace agentbox
