#include "seccomp/rulebook.hpp"

#include "core/base/error.hpp"

namespace agentbox::seccomp {

namespace {

bool holds(const scmp_arg_cmp& condition, const seccomp_data& call) {
    const uint64_t value = call.args[condition.arg];
    switch (condition.op) {
        case SCMP_CMP_MASKED_EQ:
            return (value & condition.datum_a) == (condition.datum_b & condition.datum_a);
        case SCMP_CMP_NE: return value != condition.datum_a;
        case SCMP_CMP_GT: return value > condition.datum_a;
        default: fail("a seccomp rule holds the unknown comparison {}", static_cast<int>(condition.op));
    }
}

}  // namespace

Rulebook::Rulebook(const SeccompPlan& plan) {
    for (const Rule& rule : allowlist_with(plan.adjustments.allow)) {
        if (const int number = number_of(rule.calls); number >= 0) allowlist_[number] = rule.action;
    }
    Guards guards(plan.guards.begin(), plan.guards.end());
    guards.insert(Guard::arguments);
    for (const Guard guard : guards) {
        if (guard >= Guard::tell_programs) continue;
        for (const Rule& rule : rules_of({guard}, plan.adjustments.allow))
            guarded_[number_of(rule.calls)].push_back({guard, rule.action, rule.when});
    }
}

const Rulebook::Entry* Rulebook::first_match(const seccomp_data& call, bool firm_only) const {
    const auto entries = guarded_.find(call.nr);
    if (entries == guarded_.end()) return nullptr;
    for (const Entry& entry : entries->second) {
        if (firm_only && yields_to_names(entry.guard)) continue;
        if (std::ranges::all_of(entry.when, [&](const scmp_arg_cmp& each) { return holds(each, call); }))
            return &entry;
    }
    return nullptr;
}

uint32_t Rulebook::verdict_on(const seccomp_data& call) const {
    const auto listed = allowlist_.find(call.nr);
    if (listed == allowlist_.end()) return outside_allowlist;
    const Entry* guarded = listed->second == SCMP_ACT_ALLOW ? first_match(call, false) : nullptr;
    return guarded != nullptr ? guarded->action : listed->second;
}

std::optional<Guard> Rulebook::firm_refusal_of(const seccomp_data& call) const {
    const Entry* entry = first_match(call, true);
    return entry != nullptr && error_of(entry->action) ? std::optional(entry->guard) : std::nullopt;
}

}  // namespace agentbox::seccomp
