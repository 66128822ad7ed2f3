#pragma once

#include "policy/policy.hpp"

namespace agentbox {

/// PATH[:DEST]. DEST is absolute, so any other colon belongs to the path.
Grant parse_grant(const std::string& item, const Origin& origin);
std::string format_grant(const Grant& grant);

}  // namespace agentbox
