#pragma once

#include <span>
#include <string>

#include "nesting/protocol.hpp"

namespace agentbox::nesting {

/// `agentbox run`: takes its arguments, and gives its exit code.
using RunCommand = int (*)(std::span<const std::string> arguments);

struct KeepersLinks {
    Link& supervisor;
    Link& reports;
    Link& client;
};

/// The life of process 1 around a nested supervisor. It starts that for the client's request, stands in for
/// its shell, and takes everything with it when the client or the outer supervisor hangs up.
[[noreturn]] void keep(const KeepersLinks& links, const Ceiling& ceiling, RunCommand run);

}  // namespace agentbox::nesting
