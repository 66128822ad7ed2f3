#include "isolation/seccomp/filters.hpp"

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <set>
#include <span>

#include "isolation/seccomp/rules.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::initializer_list<sock_filter> precompiled[] = {
#include "precompiled.inc"
};
static_assert(std::size(precompiled) == 1 + guard_count);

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

}  // namespace

void check_syscall_names(const SyscallPolicy& policy) {
    seccomp::require_known_calls(policy.allow, "syscalls.allow");
    seccomp::require_known_calls(policy.deny, "syscalls.deny");
}

Filters::Filters(const SeccompPlan& plan) : notifies(any_of(plan.guards, asks_supervisor)) {
    check_syscall_names(plan.adjustments);
    const std::vector<std::string>& allowed = plan.adjustments.allow;
    Chain chain;
    // Allowing a call by name lifts the limits on its arguments. The other guards hold other promises.
    chain.add(allowed.empty() ? precompiled_guard(Guard::arguments)
                              : seccomp::compile(seccomp::guard_rules(Guard::arguments), allowed));
    chain.add(allowed.empty() ? seccomp::Program(precompiled[0]) : seccomp::compile_allowlist(allowed));
    // In the order of the enum, so that a refusal comes before any question.
    for (const Guard guard : std::set(plan.guards.begin(), plan.guards.end())) {
        if (guard != Guard::arguments) chain.add(precompiled_guard(guard));
    }
    main = std::move(chain.program);

    std::vector<seccomp::Rule> denied;
    for (const std::string& name : plan.adjustments.deny) denied.push_back({name, SCMP_ACT_ERRNO(EPERM)});
    if (!denied.empty()) denials = seccomp::compile(denied);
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
