#pragma once

#include "service/control/protocol.hpp"

namespace agentbox::service {

enum class Warmth {
    warm,  ///< built at once, to wait for a client
    cold,  ///< the client is waiting already
};

/// The whole life of one of a pool's processes: builds a sandbox, waits for a Take from `pool`, and serves
/// that one command. It ends when `pool` does, and closes `pool` as soon as the client has its answer.
void run_pool_worker(control::Link& pool, Policy policy, Host host, Warmth warmth);

}  // namespace agentbox::service
