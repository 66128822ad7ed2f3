#pragma once

// What agentbox finds out when it runs inside a sandbox of its own.

#include <optional>
#include <string>

#include "core/base/error.hpp"

namespace agentbox {

/// Where a command asks its supervisor for a nested sandbox. If it can have none, a file there says why.
constexpr const char* nesting_socket = "/agentbox/sockets/nesting";

/// Only a hint, since a project's own files can put a variable into its user's environment. Nothing may be
/// loosened unless one of the next three agrees.
bool is_inside_sandbox();
bool is_proc_read_only();
/// The sandbox around us has a seccomp listener that hears only renames, links and requests of debuggers. A
/// listener outranks a tracer, so no other kind leaves our own broker the calls that it must judge.
bool has_outer_init_the_listener();
/// False where an outer filter holds us to our CPUs.
bool may_choose_cpus();

}  // namespace agentbox
