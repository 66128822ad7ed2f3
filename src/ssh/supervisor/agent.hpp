#pragma once

// --ssh and --sign give the sandbox an ssh agent that signs only a login to a granted host, or a git object.
//
//   ssh, git  -->  filter  -->  supervisor  -->  the caller's ssh-agent
//
//   ssh/confined/    is the filter, which reads the sandbox's bytes; client.cpp makes every decision
//   ssh/supervisor/  reads the caller's settings, writes what is to be signed, and records each signature
//   ssh/shared/      is used by both; messages.hpp has all that passes between them

#include "audit/trail.hpp"
#include "lifecycle/observer.hpp"

namespace agentbox::ssh {

/// Throws if the policy asks for an agent that this isolation cannot have.
void require_isolation(const Policy& policy, const Abilities& abilities);

/// Null if the policy asks for none. It has been through `add_routes`. The first three arguments outlive the
/// result. Throws where the policy cannot be met.
std::unique_ptr<Observer> make_agent(const Policy& policy, const Host& host, AuditTrail& audit,
                                     PlanAdditions& additions);

}  // namespace agentbox::ssh
