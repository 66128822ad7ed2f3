// --ro and --rw.

#include <array>

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// The sandbox's own, whatever is granted.
bool is_reserved(const Path& path) {
    if (Path("/dev/shm").contains(path) || Path(inside::home).contains(path)) return false;
    return any_of(std::array{"/proc", "/dev", inside::own},
                  [&](const char* top) { return Path(top).contains(path); });
}

void vet(const Draft& draft, const Grant& grant, const Resolved& source) {
    const std::string& origin = grant.origin;
    if (!source.exists())
        fail("{}: {} does not exist or cannot be reached; correct the path", origin, source.path);
    if (draft.took_workspace_link(source)) {
        fail("{}: {} goes through a symlink in the workspace; if you mean {}, name it directly", origin,
             grant.path, source.path);
    }
    if (draft.files.is_closed(source.path))
        fail("{}: {} cannot be listed; mend it with chmod u+rx", origin, source.path);
    if (draft.sensitive.is_own_state(source.path)) {
        fail("{}: {} is agentbox's own state, which no sandbox may reach; for a lasting HOME use --home",
             origin, source.path);
    }
    if (!draft.policy.filesystem.allow_sensitive) {
        if (const auto objection = draft.sensitive.objection_to_all_of(source.path))
            fail("{}: {} {}; add --allow-sensitive if you mean it", origin, source.path, *objection);
    }
    if (is_reserved(source.path) || source.info.kind == FileKind::other) {
        fail("{}: {} is a device, a pipe or part of the kernel, and cannot be granted{}", origin, source.path,
             S_ISCHR(source.info.type) || S_ISBLK(source.info.type) ? " so; use --device" : "");
    }
}

Path destination_of(const Draft& draft, const Grant& grant, const Resolved& source) {
    if (grant.destination.empty()) return source.path;
    if (!draft.plan.abilities.has_namespaces) {
        fail("{}: process isolation has no mounts, so {} cannot appear at {}; drop the destination",
             grant.origin, grant.path, grant.destination);
    }
    const bool under_home = grant.destination.starts_with('~');
    Path target(under_home ? draft.home_inside.str() + grant.destination.substr(1) : grant.destination);
    if (target.is_root() || is_reserved(target)) {
        fail("{}: the sandbox needs {} for itself; choose another destination", grant.origin, target);
    }
    return target;
}

void add_mount(Draft& draft, const Grant& grant, const Resolved& source, Path target, bool write) {
    const Path alias(inside::workspace);
    const Path& workspace = draft.plan.workspace.inside_path;
    if (draft.has_workspace_alias() && alias.contains(target) && target != source.path) {
        target = target.rebased(alias, workspace);
    } else if (draft.has_workspace_alias() && alias.contains(target)) {
        fail("{}: inside, /workspace is the workspace; give {} another place with PATH:DEST", grant.origin,
             target);
    }
    if (target == workspace) {
        const WorkspaceMode same = write ? WorkspaceMode::read_write : WorkspaceMode::read_only;
        if (source.path == draft.workspace && draft.plan.workspace.mode == same) return;
        fail("{}: {} is the workspace; use --workspace-mode {} or --workspace", grant.origin, target,
             name_of(same));
    }
    draft.granted.push_back(source.path);
    Mount& mount = draft.show(source, grant.origin);
    mount.target = target;
    if (write) mount.access = draft.writable_access();
    if (write || !is_system_folder(source.path)) mount.act_as = draft.acting_owner(source.info);
}

/// The root is ours, so "/" stands for what is in it.
void add_whole_filesystem(Draft& draft, const Grant& grant, bool write) {
    for (const DirEntry& entry : draft.files.list(Path())) {
        const Resolved top = resolve(draft.files, entry.name);
        const Path name(entry.name);
        if (is_reserved(name) || name == Path("/tmp") || name == Path("/sys") ||
            name == Path(inside::workspace) || name == draft.plan.workspace.inside_path) {
            continue;
        }
        if (entry.kind == FileKind::symlink) draft.link(name, top.path);
        if (entry.kind == FileKind::directory || entry.kind == FileKind::file)
            add_mount(draft, grant, top, name, write);
    }
}

void add_grant(Draft& draft, const Grant& grant, bool write) {
    const Path written = draft.expand(grant.path);
    const Resolved source = resolve(draft.files, written.str());
    vet(draft, grant, source);
    const Path target = destination_of(draft, grant, source);
    if (target.is_root()) return add_whole_filesystem(draft, grant, write);
    add_mount(draft, grant, source, target, write);
    if (!grant.destination.empty()) return;
    draft.link(written, source.path);
    if (!draft.workspace || !draft.workspace->contains(source.path))
        draft.link_from_home(written, source.path);
}

}  // namespace

void plan_grants(Draft& draft) {
    for (const Grant& grant : draft.policy.filesystem.read) add_grant(draft, grant, false);
    for (const Grant& grant : draft.policy.filesystem.write) add_grant(draft, grant, true);
}

}  // namespace agentbox
