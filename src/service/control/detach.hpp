#pragma once

#include "service/control/protocol.hpp"

namespace agentbox::service {

struct Forked {
    pid_t pid;
    control::Link link;
};

/// Runs `life` in a copy of this process whose only open file is its link to us, with /dev/null for its
/// standard streams. What `life` throws is sent as Refused.
Forked fork_linked(const std::function<void(control::Link& parent)>& life);

/// An orphan is spared by whoever kills the caller with all its descendants. Its id is in its description.
enum class Kinship { child, orphan };

/// Like that, in a session of its own and with no signal ignored, so that nothing of the caller's reaches
/// later commands. Returns once the copy has described itself, and throws if it refuses.
std::pair<Forked, Description> detach(const std::function<void(control::Link& starter)>& life,
                                      Kinship kinship = Kinship::child);

/// Points a standard stream at /dev/null.
void silence(int stream);

}  // namespace agentbox::service
