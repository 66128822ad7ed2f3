#pragma once

#include "policy/option.hpp"

namespace agentbox {

/// How `logins` reaches the Policy, and back.
Binding logins_binding();

/// Throws unless `prefix` can start a placeholder in a header, a URL and JSON alike.
void require_placeholder_prefix(const std::string& prefix);

}  // namespace agentbox
