// Landlock's rules: a second wall behind the mounts, or the only one where there are none.

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "plan/host_sockets.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using Kind = PathRule::Kind;
constexpr int abi_with_socket_paths = 9;

void repeat_mounts(Plan& plan) {
    auto& rules = plan.landlock.rules;
    rules.push_back({Path(), Kind::list});
    // One rule serves the many small read-only mounts and made-up files there.
    const Path etc("/etc");
    rules.push_back({etc, Kind::files, {.execute = true}});
    rules.push_back({Path("/dev"), Kind::device});
    for (const Mount& mount : plan.mounts) {
        if (etc.contains(mount.target) && !mount.access.write) continue;
        if (mount.shows_host_files() || mount.kind == MountKind::scratch || mount.kind == MountKind::proc ||
            mount.kind == MountKind::file) {
            rules.push_back({mount.target, Kind::files, mount.access, mount.optional});
        }
    }
    for (const Listener& listener : plan.listeners) {
        if (listener.kind == Listener::Kind::unix_stream)
            rules.push_back({Path(listener.address), Kind::socket});
    }
}

/// Landlock cannot take rights away below a folder, so we grant a mask's neighbours one by one.
void allow_around(Draft& draft, const Path& path, const Mount& mount, const std::vector<Path>& masks) {
    if (contains(masks, path)) return;
    auto& rules = draft.plan.landlock.rules;
    if (!any_of(masks, [&](const Path& mask) { return path.contains(mask); })) {
        rules.push_back({path, Kind::files, mount.access, true, mount.reason});
        return;
    }
    rules.push_back({.path = path, .kind = Kind::list, .reason = mount.reason});
    for (const DirEntry& entry : draft.files.list(path)) {
        if (entry.kind != FileKind::symlink) allow_around(draft, path / entry.name, mount, masks);
    }
}

void replace_mounts(Draft& draft) {
    Plan& plan = draft.plan;
    std::vector<Path> masks;
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::mask) masks.push_back(mount.target);
    }
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::device) plan.landlock.rules.push_back({mount.target, Kind::device});
        if (mount.kind == MountKind::scratch ||
            (mount.kind == MountKind::file && plan.host_scratch->contains(mount.target))) {
            plan.landlock.rules.push_back({mount.target, Kind::files, mount.access});
        }
        if (mount.kind != MountKind::bind) continue;
        // Granting neighbours would leave the command unable to use the files that it creates.
        for (const Path& mask : mount.access.write ? masks : std::vector<Path>()) {
            if (!mount.target.contains(mask)) continue;
            fail(
                "process isolation cannot hide {} inside the writable {}; use --isolation namespace, or show "
                "it read-only, or grant the file by name",
                mask, mount.target);
        }
        if (!mount.access.write && contains(draft.granted, mount.source) &&
            any_of(plan.writable, [&](const Path& top) { return top.contains(mount.source); })) {
            fail(
                "{}: process isolation cannot keep {} read-only inside a writable folder; use --isolation "
                "namespace",
                mount.reason, mount.source);
        }
        allow_around(draft, mount.target, mount, masks);
    }
    // What remains is made in agentbox's own folders on the host.
    std::erase_if(plan.mounts, [&](const Mount& mount) {
        if (mount.kind == MountKind::symlink && draft.home_inside.contains(mount.target)) return false;
        return mount.kind == MountKind::bind || !plan.host_scratch->contains(mount.target);
    });
    plan.landlock.deny_network = true;
    plan.degraded.emplace_back(
        "filesystem: without mounts, the names in a hidden folder and the size, owner and times of any host "
        "file "
        "can be looked up");
    if (!plan.watched.empty()) {
        plan.degraded.emplace_back(
            "filesystem: without mounts, writes to git hooks and their like are reported, not prevented");
    }
    if (!draft.policy.workspace.exec) {
        plan.degraded.emplace_back("noexec: without mounts, the dynamic loader can still run a written file");
    }
}

}  // namespace

void plan_landlock(Draft& draft) {
    Plan& plan = draft.plan;
    plan.landlock.abi = draft.host.landlock_abi;
    if (!plan.abilities.has_namespaces) return replace_mounts(draft);

    repeat_mounts(plan);
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::bind && !mount.is_folder && contains(draft.granted, mount.source) &&
            draft.files.info(mount.source).kind == FileKind::socket)
            plan.landlock.rules.push_back({mount.target, Kind::socket});
    }
    if (plan.landlock.abi < abi_with_socket_paths) keep_out_host_sockets(draft);
}

}  // namespace agentbox
