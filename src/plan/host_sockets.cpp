// Which sockets are live is no fact about files, so this asks the kernel itself, and not a FileView.

#include "plan/host_sockets.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#include <set>

#include "plan/debugging.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

bool binds_folder(const Mount& mount) {
    return mount.kind == MountKind::bind && mount.is_folder;
}

/// Those bound by a full path in our network namespace, however deep they lie.
void add_listed(const Draft& draft, std::set<Path>& sockets) {
    const std::string table = read_file(AT_FDCWD, "/proc/net/unix").value_or("");
    std::set<std::string_view> names;  // each accepted connection repeats its listener's
    for (const std::string_view line : split(table, '\n')) {
        const size_t name = line.find(" /");
        if (name != std::string_view::npos && line.find('@') > name) names.insert(line.substr(name + 1));
    }
    for (const std::string_view name : names) sockets.insert(resolve(draft.files_once, name).path);
}

/// A walk also finds those of containers, and those that were bound by a relative path or moved.
void add_walked(Draft& draft, std::set<Path>& sockets) {
    const auto add = [&](const Survey& found) { sockets.insert(found.sockets.begin(), found.sockets.end()); };
    const auto add_top = [&](const Path& folder) {
        for (const DirEntry& entry : draft.files.list(folder)) {
            if (entry.kind == FileKind::socket) sockets.insert(folder / entry.name);
        }
    };
    add(draft.survey);
    if (const auto& repository = draft.plan.workspace.repository) add_top(repository->git_folder);
    for (const Mount& mount : draft.plan.mounts) {
        const bool is_surveyed = draft.project && draft.project->contains(mount.source);
        if (!binds_folder(mount) || is_surveyed || !contains(draft.granted, mount.source)) continue;
        // A read-only grant may be a data set of any size.
        if (mount.access.write) {
            add(draft.take_survey(mount.source));
        } else {
            add_top(mount.source);
        }
    }
}

/// Its server is gone, and no other can take the file over. A mask would keep the command from replacing it.
/// Connecting a datagram socket sends nothing, and a server of another type never hears of it.
bool is_dead(const Path& path) {
    const Fd file = open_without_symlinks(AT_FDCWD, path.str(), O_PATH);
    const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!file || !probe) return false;
    sockaddr_un address{.sun_family = AF_UNIX};
    descriptor_path(file.get()).copy(address.sun_path, sizeof address.sun_path - 1);
    return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
           errno == ECONNREFUSED;
}

void mask_host_sockets(Draft& draft) {
    std::vector<Mount>& mounts = draft.plan.mounts;
    if (!any_of(mounts, [](const Mount& mount) { return binds_folder(mount) && !mount.is_system; })) return;
    std::set<Path> sockets;
    add_listed(draft, sockets);
    add_walked(draft, sockets);

    std::vector<Mount> masks;
    for (const Path& path : sockets) {
        for (const Mount& mount : mounts) {
            if (!binds_folder(mount) || !mount.source.contains(path) || contains(draft.granted, path))
                continue;
            if (draft.files.info(path).kind != FileKind::socket || is_dead(path)) continue;
            masks.push_back({.kind = MountKind::mask,
                             .target = path.rebased(mount.source, mount.target),
                             .source = path,
                             .is_folder = false,
                             .optional = true,
                             .reason = "a socket of the host's"});
        }
    }
    // An alias shows what is mounted by then.
    mounts.insert(std::ranges::find(mounts, MountKind::alias, &Mount::kind), masks.begin(), masks.end());
}

/// Why the socket proxy could not hold the wall, or nothing.
std::string_view obstacle_to_proxy(const Draft& draft) {
    const Policy& policy = draft.policy;
    if (draft.plan.abilities.has_guest) return "with a guest";
    if (!draft.host.listener_is_free) return "where a container holds the seccomp listener";
    if (contains(policy.syscalls.allow, "io_uring_setup")) return "with io_uring allowed";
    // A nested sandbox needs either the only listener or ptrace. The last two options take the listener
    // anyway.
    if (!allows_debugging(draft) && policy.commands.allow.empty() && !policy.audit.trace)
        return "with --noexec or without ptrace";
    // The proxy would connect without the command's label.
    if (!policy.security.apparmor_profile.empty() || !policy.security.selinux_label.empty())
        return "with a security label";
    // A container's filter may refuse these calls. With these arguments they do nothing.
    if ((syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno != EBADF) ||
        process_vm_readv(0, nullptr, 0, nullptr, 0, 0) < 0 ||
        read_file(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope") == "3\n")
        return "where no process may inspect another";
    return {};
}

}  // namespace

void keep_out_host_sockets(Draft& draft) {
    Plan& plan = draft.plan;
    const auto may_hold_sockets = [&](const Mount& mount) {
        // An image holds none, but a root that is a folder may.
        if (is_part_of_root(mount)) return !draft.policy.filesystem.rootfs.empty();
        // Servers do not listen among installed programs, so a toolchain alone is not worth the proxy's cost.
        const auto& repository = plan.workspace.repository;
        const bool is_projects = (draft.project && draft.project->contains(mount.source)) ||
                                 (repository && repository->common.contains(mount.source));
        return binds_folder(mount) &&
               (mount.access.write || is_projects || contains(draft.granted, mount.source));
    };
    if (!any_of(plan.mounts, may_hold_sockets)) return mask_host_sockets(draft);
    const std::string_view obstacle = obstacle_to_proxy(draft);
    if (obstacle.empty()) return plan.seccomp.guards.push_back(Guard::ask_connects);
    mask_host_sockets(draft);
    const auto is_asked_for = [&](const Mount& mount) {
        return may_hold_sockets(mount) && (is_part_of_root(mount) || contains(draft.granted, mount.source));
    };
    if (!any_of(plan.mounts, is_asked_for)) return;
    plan.degraded.push_back(fmt::format(
        "sockets: before Landlock ABI 9 and {}, only masks keep out the host's unix sockets, so one that "
        "appears in a shown folder during the run can be connected to",
        obstacle));
}

}  // namespace agentbox
