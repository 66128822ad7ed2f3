#pragma once

#include "audit/folder.hpp"
#include "audit/line.hpp"
#include "policy/monitoring.hpp"

namespace agentbox::audit {

/// Adds one record to the chain, at a cost that does not depend on the log's length. It waits for the
/// disk only where the policy requires the log. Throws, and then leaves the earlier records as they were.
void append(const LogFolder& folder, const AuditPolicy& policy, const Event& event);

}  // namespace agentbox::audit
