#pragma once

#include "supervisor/feature.hpp"
#include "supervisor/watchdog.hpp"

namespace agentbox {

// Each has a watchdog finish other features if the supervisor cannot. It comes after them in the list, and
// is null where the policy has no use for it. The arguments outlive it.

/// Revokes the secrets that `gate_features` have fetched when they are prepared.
std::unique_ptr<Feature> make_revocation_watchdog(const Policy& policy, std::vector<Feature*> gate_features,
                                                  const Watchdog::Context& context);
/// Keeps the changes, if they were to be kept or applied.
std::unique_ptr<Feature> make_changes_watchdog(const Policy& policy, const Host& host, Feature& changes,
                                               const Watchdog::Context& context);

}  // namespace agentbox
