#pragma once

#include "policy/policy.hpp"

namespace agentbox {

/// A named sandbox lives on while the host's files change. Its name counts among the settings that were
/// given.
inline void mark_as_named(Policy& policy) {
    policy.origins["name"] = "--name";
}
inline bool is_named(const Policy& policy) {
    return policy.origins.contains("name");
}

}  // namespace agentbox
