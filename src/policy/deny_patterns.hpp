#pragma once

#include "policy/monitoring.hpp"

namespace agentbox {

/// Throws unless `pattern` is in RE2's syntax.
void check_deny_pattern(const std::string& pattern);

/// The first pattern that is found in the words, joined by spaces, with or without the program's folder.
/// Null if there is none. The time is linear in their length.
const WrittenRule* find_deny_pattern(const CommandPolicy& policy, const std::vector<std::string>& command);

}  // namespace agentbox
