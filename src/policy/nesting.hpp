#pragma once

#include <cstdint>
#include <vector>

#include "core/seccomp/guard.hpp"

namespace agentbox {

struct NestingPolicy {
    static constexpr uint64_t usual_sandboxes = 32;

    uint64_t sandboxes = usual_sandboxes;  ///< how many the command may have at once

    // No key sets these. They come from the sandbox around this one.
    unsigned depth = 0;  ///< how many sandboxes are around this one
    std::vector<Guard> inherited_guards;
};

}  // namespace agentbox
