#pragma once

#include "service/control.hpp"
#include "service/start.hpp"

namespace agentbox::service {

/// The whole life of the process behind a pool. It holds no sandbox itself: each is a child's (spare.hpp),
/// and all that it does for a taker is to pass the connection on. Throws if the first ones cannot be warmed.
void live_as_pool(const std::string& name, PoolSize size, const Policy& policy, const Host& host,
                  control::Link& starter);

}  // namespace agentbox::service
