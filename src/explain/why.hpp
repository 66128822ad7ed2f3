#pragma once

// Questions about a sandbox that is never built. They open no connection, run nothing and create nothing.

#include "plan/plan.hpp"

namespace agentbox {

struct Explanation {
    bool is_allowed = false;
    std::string target;
    std::optional<Path> inside;  ///< where the command finds an allowed file
    std::string reason;
    std::string rule;
    std::string layer;  ///< "FILE:LINE", "PROFILE:LINE", a flag, or "built-in"
    std::string hint;   ///< flags to paste, or prose; empty if allowed
};

/// Whether the host's file at `written` can be read inside, at that path or another.
/// Throws where `run` would refuse the policy.
Explanation why_path(const Policy& policy, const Host& host, const std::string& written);

/// Whether the gate would pass this request on. Throws for a malformed URL.
Explanation why_url(const Policy& policy, const std::string& method, const std::string& written);

/// What the network feature adds to a plan, without the listeners that it would open on the host.
PlanAdditions rehearse_additions(const Policy& policy, const Host& host);

}  // namespace agentbox
