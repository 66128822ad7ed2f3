#pragma once

#include "isolation/seccomp/filters.hpp"

namespace agentbox {

/// The whole life of the sandbox's first process. `socket_requests` may be empty.
[[noreturn]] void run_init(const Plan& plan, const Filters& filters, Fd supervisor, Fd socket_requests);

}  // namespace agentbox
