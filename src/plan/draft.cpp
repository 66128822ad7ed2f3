#include "plan/draft.hpp"

#include "sys/text.hpp"

namespace agentbox {

Mount& Draft::show(const Resolved& source, std::string_view reason) {
    return plan.mounts.emplace_back(Mount{.kind = MountKind::bind,
                                          .target = source.path,
                                          .source = source.path,
                                          .access = {.execute = true},
                                          .is_folder = source.is_folder(),
                                          .reason = std::string(reason)});
}

Mount& Draft::show_as_workspace(const Resolved& source, std::string_view reason) {
    const WorkspaceMode mode = plan.workspace.mode;
    granted.push_back(source.path);
    Mount& mount = show(source, reason);
    if (mode == WorkspaceMode::cow) mount.kind = MountKind::overlay;
    if (mode == WorkspaceMode::copy) mount.kind = MountKind::copy;
    mount.access = {mode != WorkspaceMode::read_only, policy.workspace.exec};
    mount.act_as = acting_owner(source.info);
    return mount;
}

void Draft::link(const Path& known_as, const Path& real) {
    if (known_as == real) return;
    plan.mounts.push_back(
        {.kind = MountKind::symlink, .target = known_as, .content = real.str(), .optional = true});
}

void Draft::link_from_home(const Path& known_as, const Path& real) {
    for (const Path& home : {host.home, sensitive.homes.front()}) {
        if (home.is_root() || known_as == home || !home.contains(known_as)) continue;
        link(known_as.rebased(home, home_inside), real);
        return;
    }
}

Mount& Draft::show_device(const Path& source, const Path& target, std::string_view reason) {
    return plan.mounts.emplace_back(Mount{.kind = MountKind::device,
                                          .target = target,
                                          .source = source,
                                          .is_folder = false,
                                          .reason = std::string(reason)});
}

Mount& Draft::add_file(const Path& target, std::string content) {
    return plan.mounts.emplace_back(
        Mount{.kind = MountKind::file, .target = target, .content = std::move(content), .is_folder = false});
}

Survey Draft::take_survey(const Path& top) {
    // A home folder is no project, and is shown only to a caller who has waived its secrets.
    Survey found = agentbox::survey(host, files_once, top,
                                    sensitive.covers_a_home(top) ? Depth::top_only : Depth::whole_tree);
    if (found.cache) plan.records.insert(*std::exchange(found.cache, std::nullopt));
    return found;
}

void Draft::reserve_own_folder(const Path& folder) {
    if (is_writable(folder)) plan.own_folders.push_back(folder);
}

bool Draft::is_granted(const Path& path) const {
    return any_of(granted, [&](const Path& top) { return top.contains(path); });
}

bool Draft::is_writable(const Path& path) const {
    return any_of(plan.mounts, [&](const Mount& mount) {
        return mount.kind == MountKind::bind && mount.access.write && mount.source.contains(path);
    });
}

bool Draft::is_shown(const Path& path) const {
    return any_of(plan.mounts, [&](const Mount& mount) {
        return mount.shows_host_files() && mount.source == mount.target && mount.source.contains(path);
    });
}

bool Draft::took_workspace_link(const Resolved& resolved) const {
    const Path& top = project ? *project : plan.workspace.host_path;
    // Started from the home folder, there is no project, and symlinked dotfiles are the user's own.
    return any_of(resolved.links, [&](const Path& link) { return top.contains(link); }) &&
           !sensitive.covers_a_home(top);
}

bool Draft::is_redirected(const Resolved& resolved) const {
    return took_workspace_link(resolved) &&
           !project.value_or(plan.workspace.host_path).contains(resolved.path);
}

std::optional<Owner> Draft::acting_owner(const FileInfo& source) const {
    if (!plan.identity.is_other_user) return std::nullopt;
    // Root in another user's folder (sudo, a container's volume) works as that user.
    return source.owner.uid == host.caller.uid ? host.caller : source.owner;
}

const Mount* mount_holding(const std::vector<Mount>& mounts, const Path& path) {
    const Mount* deepest = nullptr;
    for (const Mount& mount : mounts) {
        if (mount.target.contains(path) && (deepest == nullptr || deepest->target.contains(mount.target))) {
            deepest = &mount;
        }
    }
    return deepest;
}

}  // namespace agentbox
