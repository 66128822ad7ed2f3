#include "service/command/inheritance.hpp"

#include <sys/resource.h>

#include "sys/text.hpp"

namespace agentbox::service {
namespace {

bool is_beyond(const protocol::ResourceLimit& wanted) {
    rlimit own{};
    return getrlimit(static_cast<__rlimit_resource>(wanted.resource), &own) == 0 &&
           wanted.soft > own.rlim_max;
}

}  // namespace

void fit_to_sandbox(protocol::ProcessSettings& callers, const Plan& plan, Result& result) {
    if (plan.abilities.has_guest) {  // whose kernel has limits and CPUs of its own
        callers = {.file_mode_mask = callers.file_mode_mask};
        return;
    }
    const std::vector<int>& allowed = plan.limits.cpus;
    std::erase_if(callers.cpus, [&](int cpu) { return !allowed.empty() && !contains(allowed, cpu); });
    if (contains(plan.seccomp.guards, Guard::fixed_affinity)) callers.cpus.clear();
    const bool has_lower_priority = getpriority(PRIO_PROCESS, 0) > callers.niceness;
    if (!has_lower_priority && !any_of(callers.limits, is_beyond)) return;
    result.degraded.push_back(
        fmt::format("limits: the sandbox was started with a lower {} than the caller's, and its commands "
                    "cannot have more",
                    has_lower_priority ? "priority" : "ulimit"));
}

}  // namespace agentbox::service
