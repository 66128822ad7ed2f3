#pragma once

#include "policy/units.hpp"

namespace agentbox {

/// For a sandbox that outlives one command.
struct ServicePolicy {
    Limit<Duration> lifetime = std::chrono::hours(24);
    Limit<Duration> idle = std::chrono::hours(1);
    Limit<Duration> autosave = std::chrono::minutes(1);  ///< the least time between two saves of its changes
    bool is_for_shell = false;                           ///< `agentbox sh` started it
};

}  // namespace agentbox
