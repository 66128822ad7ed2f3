#pragma once

#include "service/control.hpp"

namespace agentbox::service {

enum class Warmth {
    warm,  ///< built at once, to wait for a taker
    cold,  ///< the taker is waiting already
};

/// The whole life of one of a pool's processes: builds a sandbox, waits for a Take from `pool`, and serves
/// that one command. It ends when `pool` does, and closes `pool` as soon as the taker has its answer.
void live_as_spare(control::Link& pool, Policy policy, Host host, Warmth warmth);

}  // namespace agentbox::service
