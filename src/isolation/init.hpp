#pragma once

#include "sys/fd.hpp"

namespace agentbox {

/// The whole life of the sandbox's first process.
[[noreturn]] void run_init(Fd supervisor, bool has_namespaces);

}  // namespace agentbox
