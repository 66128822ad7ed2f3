#pragma once

// What one request may change of a policy that is already in force. No system calls.

#include "service/control/protocol.hpp"

namespace agentbox::service {

/// How one command is to run.
struct Terms {
    Limits limits;
    std::vector<std::string> environment;
    Path folder;
    std::optional<Limits> own_limits;  ///< see protocol::Spawn
};

/// Each throws at a setting that conflicts with `policy`.
Terms terms_of_exec(const control::Exec& request, const std::string& id, const Policy& policy,
                    const Plan& plan, const PlanAdditions& additions);
ChangesPolicy changes_at_stop(const control::Stop& request, const Policy& policy);
/// Changes only the parts of `policy` that a warm sandbox has not used yet.
void adopt_clients_settings(const control::Exec& request, Policy& policy);

/// Throws if the policy wants a terminal to ask at, which a detached process has not.
void require_no_prompt(const Policy& policy);

}  // namespace agentbox::service
