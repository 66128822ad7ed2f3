#pragma once

#include "plan/plan.hpp"

namespace agentbox {

/// Only the kernel knows, because groups and ACLs count. Throws unless the device is optional.
bool can_use_device(const Mount& mount, int node, const Identity& identity);

}  // namespace agentbox
