#include "isolation/seccomp/filters.hpp"

#include <sys/syscall.h>

#include <array>
#include <cstring>
#include <functional>
#include <set>

#include "isolation/seccomp/rules.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::initializer_list<sock_filter> precompiled[] = {
#include "precompiled.inc"
};
static_assert(std::size(precompiled) == 1 + guard_count + 1);

seccomp::Program precompiled_guard(Guard guard) {
    return precompiled[1 + static_cast<size_t>(guard)];
}

/// Joins programs so that each "allow" goes on to the next, and the first other verdict stands.
/// One load is faster than several, and only one filter can have a listener.
class Chain {
public:
    void add(std::span<const sock_filter> next) {
        for (size_t at = 0; at < program.size(); ++at) {
            sock_filter& step = program[at];
            if (step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_ALLOW) {
                step = BPF_STMT(BPF_JMP | BPF_JA, static_cast<uint32_t>(program.size() - at - 1));
            }
        }
        program.insert(program.end(), next.begin(), next.end());
    }

    seccomp::Program program;
};

bool only_reports(Guard guard) {
    return guard >= Guard::tell_programs;
}

/// Allowing a call by name lifts these. The other guards hold other promises.
bool yields_to_names(Guard guard) {
    return guard == Guard::arguments || guard == Guard::no_debugging;
}

bool needs_supervisor(Guard guard) {
    return asks_supervisor(guard) && guard != Guard::ask_renames;
}

/// Init may make these between loading the filter and handing over its listener, when nobody could answer.
bool precedes_listening(std::string_view call) {
    return contains(std::array{"sendmsg", "close", "brk", "mmap", "munmap"}, call);
}

seccomp::Program refusals_of(const std::vector<std::string>& names, auto is_wanted) {
    std::vector<seccomp::Rule> rules;
    for (const std::string& name : names) {
        if (is_wanted(name)) rules.push_back({name, SCMP_ACT_ERRNO(EPERM)});
    }
    return seccomp::compile(rules);
}

/// With nobody listening, the kernel still fails each of them.
seccomp::Program with_refusals_asked(seccomp::Program program) {
    for (sock_filter& step : program) {
        if (step.code == (BPF_RET | BPF_K) && seccomp::error_of(step.k)) step.k = SECCOMP_RET_USER_NOTIF;
    }
    return program;
}

}  // namespace

void check_syscall_names(const SyscallPolicy& policy) {
    seccomp::require_known_calls(policy.allow, "syscalls.allow");
    seccomp::require_known_calls(policy.deny, "syscalls.deny");
}

Filters::Filters(const SeccompPlan& plan, bool with_init_rules)
    : notifies(any_of(plan.guards, needs_supervisor)), asks_init(with_init_rules) {
    check_syscall_names(plan.adjustments);
    const std::vector<std::string>& allowed = plan.adjustments.allow;
    Chain chain;
    const auto add_guard = [&](Guard guard) {
        chain.add(yields_to_names(guard) && !allowed.empty()
                      ? seccomp::compile(seccomp::guard_rules(guard), allowed)
                      : precompiled_guard(guard));
    };
    add_guard(Guard::arguments);
    chain.add(allowed.empty() ? seccomp::Program(precompiled[0]) : seccomp::compile_allowlist(allowed));
    // In the order of the enum, so that a refusal comes before any question.
    for (const Guard guard : std::set(plan.guards.begin(), plan.guards.end())) {
        if (guard != Guard::arguments && !only_reports(guard)) add_guard(guard);
    }
    if (asks_init) chain.add(precompiled[1 + guard_count]);
    const std::vector<std::string>& denied = plan.adjustments.deny;
    if (!denied.empty()) denials = refusals_of(denied, [](std::string_view) { return true; });
    if (any_of(plan.guards, only_reports)) verdicts = chain.program;

    if (contains(plan.guards, Guard::tell_everything)) {
        chain.add(precompiled_guard(Guard::tell_everything));
        if (!denied.empty()) {
            denials = refusals_of(denied, precedes_listening);
            reported_denials = refusals_of(denied, std::not_fn(precedes_listening));
            chain.add(reported_denials);
        }
        const seccomp::Program asking = with_refusals_asked(std::move(chain.program));
        chain = {precompiled_guard(Guard::no_listener)};  // this one must hold without us
        chain.add(asking);
    }
    if (contains(plan.guards, Guard::tell_programs)) chain.add(precompiled_guard(Guard::tell_programs));
    main = std::move(chain.program);
}

Filters Filters::of_commands(const Plan& plan) {
    const std::vector<Guard>& guards = plan.seccomp.guards;
    const bool needs_listener = any_of(guards, asks_supervisor) || !contains(guards, Guard::no_debugging);
    return Filters(plan.seccomp, plan.isolation == Isolation::namespaces && needs_listener);
}

std::vector<sock_filter> filter_for_tracer(const Filters& filters, const SeccompPlan& plan) {
    // No process may become a tracer and answer in our place. And the outer sandbox's question about a
    // rename or link outranks ours, so the refusal of one cannot be left to the supervisor.
    std::vector<seccomp::Rule> refused{{"ptrace", SCMP_ACT_ERRNO(EPERM)}};
    for (const std::string& name : plan.adjustments.deny) {
        if (name.starts_with("rename") || name.starts_with("link"))
            refused.push_back({name, SCMP_ACT_ERRNO(EPERM)});
    }
    Chain chain{seccomp::compile(refused)};
    chain.add(filters.main);
    for (sock_filter& step : chain.program) {
        if (step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_USER_NOTIF) step.k = SECCOMP_RET_TRACE;
    }
    return std::move(chain.program);
}

uint32_t evaluate(std::span<const sock_filter> program, const seccomp_data& call) {
    uint32_t accumulator = 0;
    for (size_t at = 0; at < program.size(); ++at) {
        const sock_filter& step = program[at];
        const auto jump_if = [&](bool condition) { at += condition ? step.jt : step.jf; };
        switch (step.code) {
            case BPF_LD | BPF_W | BPF_ABS:
                std::memcpy(&accumulator, reinterpret_cast<const char*>(&call) + step.k, sizeof accumulator);
                break;
            case BPF_ALU | BPF_AND: accumulator &= step.k; break;
            case BPF_JMP: at += step.k; break;
            case BPF_JMP | BPF_JEQ: jump_if(accumulator == step.k); break;
            case BPF_JMP | BPF_JGT: jump_if(accumulator > step.k); break;
            case BPF_JMP | BPF_JGE: jump_if(accumulator >= step.k); break;
            case BPF_RET: return step.k;
            default: fail("the seccomp filter holds the unknown instruction {}", step.code);
        }
    }
    fail("the seccomp filter ends without a verdict");
}

std::optional<Guard> refusing_guard(const SeccompPlan& plan, const seccomp_data& call) {
    for (const Guard guard : plan.guards) {
        if (!yields_to_names(guard) && seccomp::error_of(evaluate(precompiled_guard(guard), call)))
            return guard;
    }
    return std::nullopt;
}

Fd load_filter(const std::vector<sock_filter>& program, bool with_listener) {
    const sock_fprog whole{static_cast<unsigned short>(program.size()),
                           const_cast<sock_filter*>(program.data())};
    // Once the supervisor has taken a call, only a fatal signal interrupts it.
    const unsigned flags =
        with_listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
    const long result =
        check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &whole), "load the seccomp filter");
    return with_listener ? Fd(result) : Fd();
}

}  // namespace agentbox
