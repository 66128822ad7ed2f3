#pragma once

#include "host/host.hpp"

namespace agentbox::image {

/// Forks, and returns in the child alone. The parent passes signals on, waits, sweeps the store and then ends
/// as the child did. So an import that is interrupted, or that crashes, gives its room back at once.
void sweep_after_exit(const Host& host);

}  // namespace agentbox::image
