// What the host would execute, wherever the command's writes reach the host. Each such path gets one of:
//
//   read-only     the default
//   diverted      git's configuration: git writes a private copy, and harmless keys are taken back
//   shadowed      a folder of hooks, or one with tracked files: the command writes a private copy
//   guarded       no mount, since git must be able to replace the file; the supervisor reviews it
//
// Further down nothing gets a mount, which would keep every folder above it from being renamed or removed.
// The supervisor finds and reviews those files too.

#include "git/keys.hpp"
#include "plan/draft.hpp"
#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/tracked.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Whether copying it at each start costs next to nothing.
bool is_small(const FileView& files, const Path& top) {
    size_t entries_left = 500;
    uint64_t bytes_left = uint64_t{4} << 20;
    for (std::vector<Path> folders{top}; !folders.empty();) {
        const Path folder = std::move(folders.back());
        folders.pop_back();
        if (files.is_closed(folder)) return false;
        for (const DirEntry& entry : files.list(folder)) {
            if (entry.kind == FileKind::directory) folders.push_back(folder / entry.name);
            if (entry.name.ends_with(".sample")) continue;
            const uint64_t size = files.info(folder / entry.name).size;
            if (entries_left-- == 0 || size > bytes_left) return false;
            bytes_left -= size;
        }
    }
    return true;
}

class Protections {
public:
    explicit Protections(Draft& draft) : draft_(draft), plan_(draft.plan) {}

    void add_writable_folder(const Path& top) {
        if (top == draft_.linked_git_folder || top.name() == ".git")
            return add_git(top, draft_.project.value_or(top.parent()));
        for (const std::string_view name : host_executed_names()) paths_.push_back(top / name);
        if (resolve(draft_.files, ".git", top).is_folder()) {
            add_git(top / ".git", top);
        } else {
            draft_.unwritable.push_back(top / ".git");
        }
    }

    void settle() {
        std::vector<Path> existing;
        for (const Path& path : paths_) {
            if (draft_.files.info(path).kind == FileKind::missing) continue;
            existing.push_back(path);
            existing.push_back(resolve(draft_.files, path.str()).path);
        }
        if (draft_.project) tracked_ = find_tracked(draft_.host, existing, *draft_.project);
        for (const Path& path : paths_) protect(path);
    }

private:
    void add_git(const Path& git_folder, const Path& project) {
        const GitControlPaths control = git_control_paths(draft_.host, git_folder, project);
        for (const Path& config : control.configs) divert(config);
        for (const Path& folder : control.hook_folders)
            hook_folders_.push_back(resolve(draft_.files, folder.str()).path);
        paths_.insert(paths_.end(), control.hook_folders.begin(), control.hook_folders.end());
        paths_.insert(paths_.end(), control.others.begin(), control.others.end());
    }

    void divert(const Path& config) {
        const Resolved found = resolve(draft_.files, config.str());
        const auto text = draft_.files.read(found.path);
        if (!text || !found.links.empty() || !plan_.abilities.has_namespaces ||
            contains(draft_.granted, found.path) || !draft_.is_writable(found.path)) {
            draft_.unwritable.push_back(config);
            return;
        }
        draft_.diverted[found.path] =
            draft_.policy.filesystem.mask_secrets ? git::config_without_credentials(*text) : *text;
    }

    bool tracks_any_in(const Path& folder) const {
        const auto first = tracked_.lower_bound(Path(folder.str() + "/\x01"));
        return first != tracked_.end() && folder.contains(first->first);
    }

    void protect(const Path& path) {
        const Resolved found = resolve(draft_.files, path.str());
        const bool may_relax =
            found.exists() && draft_.is_writable(found.path) && !contains(draft_.granted, found.path);
        const bool is_tracked_link =
            found.links.size() == 1 && found.links.front() == path && tracked_.contains(path);
        if (is_tracked_link) {
            guard(path);
            return protect(found.path);
        }
        if (may_relax && found.links.empty() && found.is_folder() && !draft_.files.is_closed(path) &&
            needs_room_for_worktrees(path))
            return protect_entries(path);
        const bool is_hooks = contains(hook_folders_, found.path);
        const bool needs_writes =
            found.is_folder() ? is_hooks || tracks_any_in(found.path) || lacks_agents_own_file(found.path)
                              : tracked_.contains(found.path);
        if (!may_relax || !needs_writes) {
            draft_.unwritable.push_back(path);
            return;
        }
        draft_.pinned.insert(draft_.pinned.end(), found.links.begin(), found.links.end());
        if (!found.is_folder() || !plan_.abilities.has_namespaces) {
            guard(found.path);
        } else if (is_small(draft_.files, found.path)) {
            draft_.shadowed.push_back(found.path);
        } else if (is_hooks || draft_.files.is_closed(found.path)) {
            draft_.unwritable.push_back(found.path);
        } else {
            protect_entries(found.path);
        }
    }

    /// opencode does not start if it cannot write this.
    bool lacks_agents_own_file(const Path& folder) const {
        return is_made_at_each_start(folder.name(), ".gitignore") &&
               draft_.files.info(folder / ".gitignore").kind == FileKind::missing;
    }

    bool needs_room_for_worktrees(const Path& folder) const {
        return any_of(draft_.policy.agent.worktrees,
                      [&](const std::string& name) { return (folder.parent() / name).parent() == folder; });
    }

    /// The supervisor reviews what is added to the folder.
    void protect_entries(const Path& folder) {
        draft_.pinned.push_back(folder);
        plan_.guarded.push_back(folder);
        for (const DirEntry& entry : draft_.files.list(folder)) {
            if (entry.kind == FileKind::directory && holds_worktrees(folder.name(), entry.name) &&
                needs_room_for_worktrees(folder))
                continue;
            protect(folder / entry.name);
        }
    }

    /// If its folder could be swapped for a symlink, another file would take its place unseen.
    void guard(const Path& path) {
        plan_.guarded.push_back(path);
        draft_.pinned.push_back(path.parent());
    }

    Draft& draft_;
    Plan& plan_;
    std::vector<Path> paths_;
    std::vector<Path> hook_folders_;
    std::map<Path, TrackedFile> tracked_;
};

/// A command that could edit a profile could widen its next run.
void protect_own_files(Draft& draft) {
    auto& unwritable = draft.unwritable;
    draft.reserve_own_folder(resolve(draft.files, draft.host.own.config.str()).path);
    unwritable.push_back(draft.host.own.config);
    unwritable.emplace_back("/etc/agentbox");
    // Every user's guest kernel. The test spares other runs the look-up.
    const Path system_data("/var/lib/agentbox");
    if (any_of(draft.plan.writable, [&](const Path& top) { return top.contains(system_data); }))
        unwritable.push_back(system_data);
    // These are masked already, but a symlink on the way could send the next run's records elsewhere, or give
    // it another image.
    unwritable.push_back(draft.host.own.state);
    if (resolve(draft.files, draft.host.own.data.str()).exists()) unwritable.push_back(draft.host.own.data);
    // Or it could take the place of agentbox itself, as in a project's virtual environment.
    if (const auto& self = draft.host.executable; self && draft.is_writable(*self))
        unwritable.push_back(*self);
    for (const std::string& file : draft.policy.files)
        unwritable.push_back(draft.host.expand(file, draft.host.current_folder.value_or(Path())));
}

}  // namespace

void find_protections(Draft& draft) {
    Protections protections(draft);
    for (const Mount& mount : draft.plan.mounts) {
        if (mount.kind != MountKind::bind || !mount.access.write) continue;
        draft.plan.writable.push_back(mount.source);
        if (mount.is_folder && mount.target != draft.home_inside)
            protections.add_writable_folder(mount.source);
    }
    if (draft.plan.writable.empty()) return;
    protections.settle();
    protect_own_files(draft);
}

}  // namespace agentbox
