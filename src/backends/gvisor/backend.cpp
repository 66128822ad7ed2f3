// gvisor isolation: gVisor's kernel, inside the namespaces.

#include "backends/guest/backend.hpp"

#include <sched.h>

#include "backends/gvisor/gvisor.hpp"

namespace agentbox {

namespace {

class GvisorBackend final : public GuestBackend {
    Abilities abilities() const override {
        return {.has_namespaces = true, .has_guest = true, .keeps_files_open = true};
    }
    InitKind init_kind() const override { return {"gvisor", true, make_outer_init}; }
    void plan_monitor(Draft& draft, const PlanAdditions& /*additions*/) const override { plan_gvisor(draft); }
    void run_guest_init(const std::vector<std::string>& arguments) const override {
        run_gvisor_init(arguments);
    }

    Limits host_limits(const Policy& policy) const override {
        Limits limits = policy.limits;
        // gVisor has a host process for each address space, with a thread for each of its own that ran there.
        if (limits.pids) limits.pids = std::min<uint64_t>(*limits.pids, UINT32_MAX) * 16 + 512;
        if (limits.memory) limits.memory->count += uint64_t{128} << 20;
        return limits;
    }

    std::vector<seccomp::Rule> monitor_rules() const override {
        // In a new one it could mount the cgroup that it is in, and write to its limits.
        const scmp_arg_cmp cgroup_namespace{0, SCMP_CMP_MASKED_EQ, CLONE_NEWCGROUP, CLONE_NEWCGROUP};
        // Where the CPU can, runsc traps CPUID, which glibc asks a hundred times at each program's start.
        // Refused, runsc does as on the CPUs that cannot, and the guest reads the host's own answers.
        const scmp_arg_cmp trap_cpuid{0, SCMP_CMP_EQ, 0x1012, 0};  // ARCH_SET_CPUID
        return {{"clone unshare", SCMP_ACT_ERRNO(EPERM), {cgroup_namespace}},
                {"arch_prctl", SCMP_ACT_ERRNO(ENODEV), {trap_cpuid}}};
    }
};

}  // namespace

const Backend& gvisor_backend() {
    static const GvisorBackend backend;
    return backend;
}

}  // namespace agentbox
