#pragma once

#include <linux/seccomp.h>

#include <map>

#include "plan/plan.hpp"
#include "seccomp/compile.hpp"

namespace agentbox::seccomp {

/// A notification does not say which rule raised it. Where some are only reports, the supervisor looks each
/// call up here to learn what the kernel would have done without them.
class Rulebook {
public:
    explicit Rulebook(const SeccompPlan& plan);

    /// A SECCOMP_RET value. It depends on registers alone.
    uint32_t verdict_on(const seccomp_data& call) const;
    /// The guard that refuses `call` even when syscalls.allow names it.
    std::optional<Guard> firm_refusal_of(const seccomp_data& call) const;

private:
    struct Entry {
        Guard guard;
        uint32_t action;
        std::vector<scmp_arg_cmp> when;
    };
    const Entry* first_match(const seccomp_data& call, bool firm_only) const;

    std::map<int, uint32_t> allowlist_;
    std::map<int, std::vector<Entry>> guarded_;  ///< in the order of the guards, so refusals come first
};

/// The errno of a verdict, if that is a refusal.
inline std::optional<int> error_of(uint32_t verdict) {
    if ((verdict & SECCOMP_RET_ACTION_FULL) != SECCOMP_RET_ERRNO) return std::nullopt;
    return verdict & SECCOMP_RET_DATA;
}

}  // namespace agentbox::seccomp
