// What gVisor and the microVM have in common. The plan's mounts stay as they are, and become the guest's
// root.

#include "backends/guest/backend.hpp"
#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

void refuse_what_no_guest_honours(const Policy& policy) {
    const auto refuse_if = [&](bool is_set, std::string_view option, std::string_view cause) {
        if (is_set) {
            fail("{} isolation cannot honour {}, because {}; remove it, or use --isolation namespace",
                 name_of(policy.isolation), option, cause);
        }
    };
    constexpr std::string_view unseen = "the host does not see a guest's system calls";
    constexpr std::string_view unlabelled = "the host's security module does not see a guest's processes";
    refuse_if(policy.audit.trace, "--trace", unseen);
    refuse_if(!policy.commands.allow.empty(), "--allow-command", unseen);
    refuse_if(!policy.network.sockets.empty(), "--socket", "unix sockets do not reach across kernels");
    refuse_if(!policy.security.apparmor_profile.empty(), "security.apparmor_profile", unlabelled);
    refuse_if(!policy.security.selinux_label.empty(), "security.selinux_label", unlabelled);
}

/// The guest's kernel makes its own, and must not find the host's underneath.
void drop_kernel_files(Draft& draft) {
    Plan& plan = draft.plan;
    const auto is_kernels = [](const Path& path) {
        return Path("/proc").contains(path) || Path("/sys").contains(path) ||
               (Path("/dev").contains(path) && !Path("/dev/shm").contains(path));
    };
    for (const Mount& mount : plan.mounts) {
        if (!mount.shows_host_files() || !contains(draft.granted, mount.source)) continue;
        if (is_kernels(mount.target) || draft.files.info(mount.source).kind == FileKind::socket) {
            fail(
                "{}: {} isolation cannot show {}, which belongs to the host's kernel; use --isolation "
                "namespace",
                mount.reason, plan.isolation, mount.source);
        }
    }
    std::erase_if(plan.mounts, [&](const Mount& mount) { return is_kernels(mount.target); });
    std::erase_if(plan.landlock.rules, [&](const PathRule& rule) { return is_kernels(rule.path); });
    std::erase_if(plan.degraded, [](const std::string& line) { return line.starts_with("sockets:"); });
}

/// All that is writable, may change on the host, or may not be executed. Below such a place every mount
/// counts.
void list_guest_mounts(Draft& draft) {
    std::vector<GuestMount>& listed = draft.plan.guest.mounts;
    for (const Mount& mount : draft.plan.mounts) {
        if (mount.kind == MountKind::alias) {
            for (const GuestMount& original : std::vector(listed)) {
                if (!mount.source.contains(original.target)) continue;
                listed.push_back(
                    {original.target.rebased(mount.source, mount.target), original.write, original.execute});
            }
        }
        if (!mount.shows_host_files() && mount.kind != MountKind::scratch) continue;
        const bool is_below_one =
            any_of(listed, [&](const GuestMount& each) { return each.target.contains(mount.target); });
        if (mount.access.write || contains(draft.granted, mount.source) || (is_below_one && !mount.optional))
            listed.push_back({mount.target, mount.access.write, mount.access.execute});
    }
}

void require_unwritable_monitor(const Plan& plan) {
    for (const MonitorFile& file : plan.guest.files) {
        if (file.kind != MonitorFile::Kind::host_file) continue;
        for (const Path& writable : plan.writable) {
            if (!writable.contains(file.source) || any_of(plan.mounts, [&](const Mount& mount) {
                    return mount.kind == MountKind::mask && mount.source.contains(file.source);
                })) {
                continue;
            }
            fail(
                "{} is part of the sandbox's wall, and lies in the writable {}; grant less, or grant it "
                "read-only",
                file.source, writable);
        }
    }
}

}  // namespace

void GuestBackend::finish_plan(Draft& draft, const PlanAdditions& additions) const {
    Plan& plan = draft.plan;
    refuse_what_no_guest_honours(draft.policy);
    drop_kernel_files(draft);
    list_guest_mounts(draft);

    // The guest's kernel counts the command's processes, and no call of theirs can be put to the supervisor.
    plan.limits.pids_by_rlimit = plan.limits.wanted.pids.has_value();
    std::erase_if(plan.seccomp.guards, needs_listener);
    GuestPlan& guest = plan.guest;
    guest.monitor_threads = host_limits(draft.policy).pids;
    guest.allows_debugging = !contains(plan.seccomp.guards, Guard::no_debugging);
    for (const PublishedPort& port : draft.policy.network.published)
        guest.published_ports.push_back(port.inside);
    for (const Login& login : draft.policy.network.logins) {
        if (login.callback_port) guest.published_ports.push_back(*login.callback_port);
    }
    for (const char* device : {"/dev/null", "/dev/urandom"})
        guest.files.push_back({MonitorFile::Kind::device, Path(device), Path(device)});

    plan_monitor(draft, additions);
    require_unwritable_monitor(plan);
}

}  // namespace agentbox
