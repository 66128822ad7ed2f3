#pragma once

#include <string>
#include <string_view>

namespace agentbox::service {

/// Claude Code records the user's aliases and functions in a script, its shell snapshot, which each command
/// sources. This is that script without variables, and without the definitions that may hold a secret.
std::string shareable_part_of_snapshot(std::string_view snapshot);

}  // namespace agentbox::service
