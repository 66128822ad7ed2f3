#pragma once

#include "policy/units.hpp"

namespace agentbox {

/// How much of a named sandbox's memory its scratch files may take. They outlive the command that wrote them,
/// so if they could fill it, no kill would make room, not even for a command that deletes them.
constexpr Bytes scratch_share_of(Bytes memory) {
    return {memory.count - memory.count / 8};
}

}  // namespace agentbox
