#pragma once

#include "plan/plan.hpp"
#include "ssh/shared/messages.hpp"
#include "ssh/supervisor/keyring.hpp"

namespace agentbox::ssh {

struct GrantedHost {
    KnownHost known;
    std::string target;  ///< HOST:PORT, for the log
    std::vector<Identity> identities;
};

/// Finds each host's keys and the caller's, and gives ssh inside its settings. The grants have been through
/// `add_routes`. Throws where a login could not succeed.
std::vector<GrantedHost> provide_hosts(const std::vector<SshGrant>& grants, const HostTools& tools,
                                       Keyring& keyring, PlanAdditions& additions);

}  // namespace agentbox::ssh
