#pragma once

#include "policy/units.hpp"

namespace agentbox {

/// For a sandbox that outlives one command.
struct ServicePolicy {
    Limit<Duration> lifetime = std::chrono::hours(24);
    Limit<Duration> idle = std::chrono::hours(1);
};

}  // namespace agentbox
