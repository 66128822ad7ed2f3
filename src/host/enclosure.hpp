#pragma once

// What agentbox finds out when it runs inside a sandbox of its own.

#include <optional>
#include <string>

#include "sys/error.hpp"

namespace agentbox {

bool is_inside_sandbox();
/// False where an outer filter holds us to our CPUs.
bool may_choose_cpus();

/// What can be had instead, if `error` comes from the sandbox around us.
std::optional<std::string> nesting_remedy(const SystemError& error);

}  // namespace agentbox
