#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>

#include <string_view>
#include <vector>

#include "plan/plan.hpp"

namespace agentbox::seccomp {

struct Rule {
    std::string_view calls;  ///< names, with spaces between
    uint32_t action;
    std::vector<scmp_arg_cmp> when;  ///< all must hold
};

/// Decides by the call's number alone. What it does not name gets ENOSYS.
std::vector<Rule> allowlist_rules();
/// Looks at arguments. What it does not match goes on to the next filter.
std::vector<Rule> guard_rules(Guard guard);
/// Behind the guards, wherever namespace isolation takes a listener. InitBroker answers what it asks.
std::vector<Rule> init_rules();

using Program = std::vector<sock_filter>;

/// Allows what no rule matches, and the calls named in `except`. A foreign ABI ends the process.
Program compile(const std::vector<Rule>& rules, const std::vector<std::string>& except = {});
/// Does not look at the ABI, so it must come behind a program from `compile`.
Program compile_allowlist(const std::vector<std::string>& also_allowed = {});

/// The errno of a program's verdict, if that is a refusal.
inline std::optional<int> error_of(uint32_t verdict) {
    if ((verdict & SECCOMP_RET_ACTION_FULL) != SECCOMP_RET_ERRNO) return std::nullopt;
    return verdict & SECCOMP_RET_DATA;
}

/// Empty for a number that libseccomp does not know.
std::string name_of_call(int number);

/// Throws with the nearest valid name. `key` is for the message.
void require_known_calls(const std::vector<std::string>& names, std::string_view key);

}  // namespace agentbox::seccomp
