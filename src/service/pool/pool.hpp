#pragma once

#include "service/control/protocol.hpp"
#include "service/control/start.hpp"

namespace agentbox::service {

/// The whole life of the process behind a pool. It holds no sandbox itself: each is a child's (worker.hpp),
/// and all that it does for a client is to pass the connection on. Throws if the first ones cannot be warmed.
void run_pool(const std::string& name, PoolSize size, const Policy& policy, const Host& host,
              control::Link& starter);

}  // namespace agentbox::service
