#pragma once

#include <memory>

#include "audit/trail.hpp"
#include "lifecycle/observer.hpp"

namespace agentbox::nesting {

/// Starts a sandbox within this one whenever the command asks, and ends it with this one. `init` is known by
/// the time that the sandbox stands. The arguments outlive it.
std::unique_ptr<Observer> make_siblings(const Policy& policy, const Host& host, AuditTrail& audit,
                                        const pid_t& init);

}  // namespace agentbox::nesting
