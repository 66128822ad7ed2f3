#pragma once

// What agentbox finds out when it runs inside a sandbox of its own.

#include <optional>
#include <string>

#include "sys/error.hpp"

namespace agentbox {

/// Only a hint, since a project's own files can put a variable into its user's environment. Nothing may be
/// loosened unless one of the next two agrees.
bool is_inside_sandbox();
bool is_proc_read_only();
/// False where an outer filter holds us to our CPUs.
bool may_choose_cpus();

/// What can be had instead, if `error` comes from the sandbox around us.
std::optional<std::string> nesting_remedy(const SystemError& error);

}  // namespace agentbox
