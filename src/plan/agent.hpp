#pragma once

#include "plan/draft.hpp"

namespace agentbox {

/// Links in HOME lead here, and from here to the host's file, so that they outlast a move of that file.
constexpr const char* shown_from_home = "/agentbox/yours";

/// The policy's [agent] section. After find_hidden, since a hidden file must not be copied.
void plan_agent(Draft& draft);

/// For plan_agent.
void show_agent_programs(Draft& draft);
/// Whether an agent's profile may show or copy it: it is no key store, and the project did not choose it.
bool is_fit_for_agent(const Draft& draft, const Resolved& found);
/// Read-only, at its own path.
void show_for_agent(Draft& draft, const Resolved& found, std::string_view reason);

}  // namespace agentbox
