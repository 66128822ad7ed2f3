#pragma once

#include "lifecycle/observer.hpp"
#include "lifecycle/watchdog.hpp"

namespace agentbox {

/// Where writes reach the host: holds back those that it would execute, and those to masked files.
/// The arguments outlive it.
std::unique_ptr<Observer> make_quarantine_observer(const Policy& policy, const Host& host,
                                                   const Watchdog::Context& context);

}  // namespace agentbox
