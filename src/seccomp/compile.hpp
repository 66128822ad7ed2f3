#pragma once

#include <set>

#include "core/seccomp/rules.hpp"
#include "core/spec.hpp"

namespace agentbox::seccomp {

using Guards = std::set<Guard>;

/// Has libseccomp compile `rules`. A call that none of them matches gets `otherwise`.
Filter compile(const std::vector<Rule>& rules, uint32_t otherwise = SCMP_ACT_ALLOW);

/// One rule for each call of the allowlist, with `also_allowed` among them.
std::vector<Rule> allowlist_with(const std::vector<std::string>& also_allowed);
constexpr uint32_t outside_allowlist = SCMP_ACT_ERRNO(ENOSYS);

/// One rule for each call of `guards`. Allowing a call by name lifts `arguments` and `no_debugging` for it;
/// the other guards hold other promises.
std::vector<Rule> rules_of(const Guards& guards, const std::vector<std::string>& also_allowed = {});
constexpr bool yields_to_names(Guard guard) {
    return guard == Guard::arguments || guard == Guard::no_debugging;
}

/// Negative for a call that this architecture lacks.
int number_of(std::string_view name);
/// Empty for a number that libseccomp does not know.
std::string name_of_call(int number);
/// Throws with the nearest valid name. `key` is for the message.
void require_known_calls(const std::vector<std::string>& names, std::string_view key);

}  // namespace agentbox::seccomp
