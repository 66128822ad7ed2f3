#include "backends/backend.hpp"

#include "seccomp/filters.hpp"

namespace agentbox {

Spec Backend::spec_of(const Plan& plan) {
    return {.identity = plan.identity,
            .mounts = plan.mounts,
            .workspace = plan.workspace.inside_path,
            .hard_links = plan.workspace.hard_links,
            .listeners = plan.listeners,
            .landlock = plan.landlock,
            .seccomp = seccomp::make_filters(plan.seccomp),
            .security = plan.security,
            .limits = plan.limits,
            .needs_socket_source = plan.needs_socket_source,
            .sets_own_oom_score = plan.limits.by_cgroup && !plan.abilities.has_guest};
}

}  // namespace agentbox
