// How each limit will be held, and which seccomp guards the rest of the plan calls for.

#include "plan/debugging.hpp"
#include "plan/draft.hpp"
#include "plan/scratch_share.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Inside another sandbox /proc may be read-only, so that the broker cannot make a shell's SIGCHLD handler
/// restart a fork that waits for it, and pipelines would fail at random. Forks go unasked there.
bool forks_freely(const Draft& draft) {
    const bool has_own_proc = draft.policy.nesting.depth > 0;
    return draft.host.is_nested && !has_own_proc && draft.host.caller.uid != 0 &&
           !draft.plan.abilities.has_namespaces;
}

}  // namespace

void plan_limits(Draft& draft) {
    const Host& host = draft.host;
    Plan& plan = draft.plan;
    LimitPlan& limits = plan.limits;
    Limits& wanted = limits.wanted = draft.policy.limits;
    if (draft.policy.is_named && plan.abilities.has_namespaces && wanted.memory) {
        const Bytes share = scratch_share_of(*wanted.memory);
        if (!wanted.disk || wanted.disk->count > share.count) wanted.disk = share;
    }
    limits.by_cgroup = host.has_cgroup;

    if (wanted.disk) {
        // An inode costs about 1K of kernel memory that the size does not count.
        constexpr uint64_t bytes_per_inode = 4096;
        constexpr uint64_t fewest_inodes = 1024;
        limits.inodes = std::max(wanted.disk->count / bytes_per_inode, fewest_inodes);
        if (!plan.abilities.has_namespaces) {
            plan.degraded.emplace_back(
                "disk: without mounts the limit is polled, and a write past it fails with EFBIG");
        }
    }
    if (wanted.io_rate && !host.cgroup_limits_io) {
        plan.degraded.emplace_back("limits: io_rate is not enforced without the io controller of cgroup v2");
    }
    // Also under a cgroup, so that `nproc` tells build tools the truth.
    const bool wants_fewer_cpus = wanted.cpus && wanted.cpus->rounded_up() < host.cpus.size();
    if (wants_fewer_cpus && host.cpus_are_fixed) {
        plan.degraded.push_back(
            fmt::format("limits: the outer sandbox has fixed the CPUs, so cpus is its {}", host.cpus.size()));
    } else if (wants_fewer_cpus) {
        limits.cpus.assign(host.cpus.begin(),
                           host.cpus.begin() + static_cast<long>(wanted.cpus->rounded_up()));
    }
    if (wanted.cpus && wanted.cpus->thousandths % 1000 != 0 && !host.cgroup_limits_cpu) {
        plan.degraded.push_back(
            fmt::format("limits: no cpu controller of cgroup v2, so cpus is rounded up to {}",
                        wanted.cpus->rounded_up()));
    }
    if (limits.by_cgroup) return;

    // The kernel counts per user namespace, and exempts host uid 0.
    limits.pids_by_rlimit = wanted.pids && plan.abilities.has_namespaces && plan.identity.outside.uid != 0;
    if (wanted.pids && forks_freely(draft)) {
        limits.pids_by_rlimit = true;
        plan.degraded.emplace_back(
            "limits: pids comes on top of what the outer sandbox runs now, and the two share one count");
    }
    if (wanted.cpu_time) {
        plan.degraded.emplace_back(
            "limits: no cgroup v2, so cpu_time misses children that live under 5 ms and are never waited "
            "for");
    }
    if (wanted.memory || wanted.pids || wanted.cpus || wanted.cpu_time) {
        plan.degraded.emplace_back(
            "limits: no cgroup v2, so the supervisor polls memory and CPU time, and a command can overshoot "
            "them");
    }
}

void plan_seccomp(Draft& draft) {
    Plan& plan = draft.plan;
    plan.seccomp.adjustments = draft.policy.syscalls;
    const auto add_if = [&](bool needed, Guard guard) {
        if (needed) plan.seccomp.guards.push_back(guard);
    };
    const bool shares_host = !plan.abilities.has_namespaces;
    const int abi = plan.landlock.abi;
    const LimitPlan& limits = plan.limits;
    const bool restricts_programs = !draft.policy.commands.allow.empty();

    // Elsewhere a mask is no mount, or nothing can be removed.
    std::erase_if(plan.removable, [&](const Path& path) { return !draft.is_writable(path.parent()); });

    add_if(true, Guard::arguments);
    add_if(!plan.writable.empty(), Guard::no_setuid);
    add_if(!plan.writable.empty() && draft.host.caller.uid == 0, Guard::no_setgid);
    add_if(!draft.policy.workspace.exec || restricts_programs, Guard::no_memfd);
    add_if(!allows_debugging(draft), Guard::no_debugging);
    add_if(!limits.cpus.empty() && !draft.host.cgroup_limits_cpu, Guard::fixed_affinity);

    add_if(shares_host, Guard::shared_host);
    add_if(shares_host && abi < 9, Guard::no_unix_sockets);
    add_if(shares_host && abi < 3, Guard::no_truncate);
    add_if(shares_host && abi < 6, Guard::no_signal_owner);

    // Without a pid namespace, holding back forks is what lets init kill a moving tree. A cgroup is no
    // substitute, since nobody writes to cgroup.kill once the supervisor has been killed.
    const bool supervisor_counts_pids = limits.wanted.pids && !limits.by_cgroup && !limits.pids_by_rlimit;
    add_if((shares_host || supervisor_counts_pids) && !forks_freely(draft), Guard::ask_forks);
    add_if(restricts_programs, Guard::ask_loader);
    add_if(restricts_programs || draft.policy.audit.trace, Guard::tell_programs);
    add_if(draft.policy.audit.trace, Guard::tell_everything);
    const bool has_listener =
        any_of(plan.seccomp.guards, [](Guard guard) { return needs_listener(guard) && !asks_init(guard); });
    add_if(has_listener, Guard::no_listener);
    add_if(has_listener, Guard::ask_child_handler);
    // Where init takes the listener, a nested sandbox needs ptrace in its place.
    const bool init_listens =
        !shares_host && !plan.abilities.has_guest && (has_listener || allows_debugging(draft));
    if (init_listens && !has_listener && !draft.host.listener_is_free) {
        add_if(true, Guard::no_debugging);  // the command goes without what init would answer
    } else if (init_listens) {
        const auto is_overlay = [](const Mount& mount) { return mount.kind == MountKind::overlay; };
        add_if(any_of(plan.mounts, is_overlay), Guard::ask_renames);
        add_if(!plan.removable.empty(), Guard::ask_removals);
        add_if(true, Guard::ask_exit_tracers);
        add_if(!has_listener, Guard::ask_init_only);
    }
    plan.seccomp.uses_tracer = shares_host && draft.host.outer_init_listens;

    add_if(shares_host, Guard::ask_files);
    add_if(shares_host, Guard::ask_processes);
    add_if(shares_host && abi < 6, Guard::ask_signals);
}

}  // namespace agentbox
