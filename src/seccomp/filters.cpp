#include "seccomp/filters.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <functional>

#include "core/base/strings.hpp"
#include "seccomp/compile.hpp"

namespace agentbox::seccomp {

namespace {

constexpr uint32_t refuse = SCMP_ACT_ERRNO(EPERM);

struct Precompiled {
    std::initializer_list<Guard> guards;  ///< none for the first two: the allowlist, and the socket proxy's
    std::initializer_list<sock_filter> filter;
};

constexpr Precompiled precompiled[] = {
#include "precompiled.inc"
};

Filter allowlist_filter(const std::vector<std::string>& allowed) {
    return allowed.empty() ? Filter(precompiled[0].filter)
                           : compile(allowlist_with(allowed), outside_allowlist);
}

Filter guard_filter(const Guards& guards, const std::vector<std::string>& allowed = {}) {
    for (const Precompiled& each : precompiled) {
        if (allowed.empty() && std::ranges::equal(each.guards, guards)) return each.filter;
    }
    return compile(rules_of(guards, allowed));
}

/// The last filter's error stands, so the most general comes last.
std::vector<Filter> refusing_filters(const Guards& guards, const std::vector<std::string>& allowed) {
    std::vector<Filter> filters;
    for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard) {
        if (!needs_listener(*guard) && *guard != Guard::arguments)
            filters.push_back(guard_filter({*guard}, allowed));
    }
    filters.push_back(allowlist_filter(allowed));
    filters.push_back(guard_filter({Guard::arguments}, allowed));
    return filters;
}

std::vector<Rule> refusals_of(const std::vector<std::string>& names, const auto& is_wanted) {
    std::vector<Rule> rules;
    for (const std::string& name : names) {
        if (is_wanted(name)) rules.push_back({name, refuse});
    }
    return rules;
}

/// Frequent forms of calls that a guard judges by their arguments. None is ever refused or asked about.
std::vector<Rule> harmless_forms() {
    return {{"newfstatat", SCMP_ACT_ALLOW, {{3, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, AT_EMPTY_PATH}}},
            {"statx", SCMP_ACT_ALLOW, {{2, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, AT_EMPTY_PATH}}},
            {"mmap", SCMP_ACT_ALLOW, {{3, SCMP_CMP_MASKED_EQ, MAP_ANONYMOUS, MAP_ANONYMOUS}}},
            {"sendto", SCMP_ACT_ALLOW, {{4, SCMP_CMP_EQ, 0, 0}}},
            {"prlimit64", SCMP_ACT_ALLOW, {{0, SCMP_CMP_EQ, 0, 0}}}};
}

/// For --trace. A refusal outranks a question, so nothing is refused here: the supervisor hears of every
/// call that some rule names, and gives the rules' verdict. If it is gone, the kernel fails them all.
Filter tracing_filter(Guards guards, const SyscallPolicy& adjustments, uint32_t ask) {
    guards.erase(Guard::no_listener);
    std::set<std::string_view> named;
    for (const Rule& rule : rules_of(guards, adjustments.allow)) named.insert(rule.calls);
    std::vector<Rule> passed = allowlist_with(adjustments.allow);
    std::erase_if(passed, [&](const Rule& rule) {
        return rule.action != SCMP_ACT_ALLOW || named.contains(rule.calls);
    });
    for (Rule& rule : harmless_forms()) {
        if (named.contains(rule.calls)) passed.push_back(std::move(rule));
    }
    std::erase_if(passed, [&](const Rule& rule) {
        return contains(adjustments.deny, rule.calls) && is_denial_reported(rule.calls);
    });
    return compile(passed, ask);
}

Filter questions_for_tracer(const Guards& guards) {
    std::vector<Rule> rules = rules_of(guards);
    for (Rule& rule : rules) {
        if (rule.action == SCMP_ACT_NOTIFY) rule.action = SCMP_ACT_TRACE(0);
    }
    return compile(rules);
}

/// No process may become a tracer and answer in our place. And the outer sandbox's question about a rename,
/// link or socket outranks ours, so the refusal of one cannot be left to the supervisor.
Filter refusals_under_tracer(const std::vector<std::string>& denied) {
    std::vector<Rule> rules = refusals_of(denied, [](std::string_view name) {
        return name.starts_with("rename") || name.starts_with("link") || name.starts_with("send") ||
               name.starts_with("unlink") || name == "rmdir" || name == "connect";
    });
    rules.push_back({"ptrace", refuse});
    return compile(rules);
}

}  // namespace

bool is_denial_reported(std::string_view call) {
    return !contains(std::array{"seccomp", "sendmsg", "close", "brk", "mmap", "munmap"}, call);
}

Filter socket_proxy_filter() {
    return precompiled[1].filter;
}

Filters make_filters(const SeccompPlan& plan) {
    const auto& [allowed, denied] = plan.adjustments;
    require_known_calls(allowed, "syscalls.allow");
    require_known_calls(denied, "syscalls.deny");
    Guards guards(plan.guards.begin(), plan.guards.end());
    guards.insert(Guard::arguments);
    Guards asking = guards;
    std::erase_if(asking, std::not_fn(needs_listener));

    Filters filters{.asks_supervisor = any_of(asking, std::not_fn(asks_init)),
                    .asks_init = any_of(asking, asks_init)};
    const bool is_traced = guards.contains(Guard::tell_everything);
    if (is_traced) {
        filters.questions =
            tracing_filter(guards, plan.adjustments, plan.uses_tracer ? SCMP_ACT_TRACE(0) : SCMP_ACT_NOTIFY);
        filters.walls = {guard_filter({Guard::no_listener})};  // this one must hold without the supervisor
    } else {
        if (!asking.empty())
            filters.questions = plan.uses_tracer ? questions_for_tracer(asking) : guard_filter(asking);
        filters.walls = refusing_filters(guards, allowed);
    }
    if (plan.uses_tracer) {
        filters.walls.push_back(refusals_under_tracer(denied));
        if (!asking.empty())
            filters.walls.push_back(std::exchange(filters.questions, {}));  // it needs no listener
    }
    if (!denied.empty())
        filters.denials = compile(refusals_of(
            denied, [&](std::string_view name) { return !is_traced || !is_denial_reported(name); }));
    return filters;
}

}  // namespace agentbox::seccomp
