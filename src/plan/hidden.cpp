// Which host paths are masked, and which stay read-only under a writable grant.

#include "plan/draft.hpp"
#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/root.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t most_masks = 4096;

bool is_granted(const Draft& draft, const Path& path) {
    return any_of(draft.granted, [&](const Path& top) { return top.contains(path); });
}

/// Hides what `path` leads to. A symlink in the workspace cannot aim a mask at the system.
void hide_target(Draft& draft, const Resolved& found) {
    if (found.closed_folder && is_granted(draft, *found.closed_folder))
        draft.hidden.push_back(*found.closed_folder);
    if (found.exists() && (!draft.is_redirected(found) || is_granted(draft, found.path)))
        draft.hidden.push_back(found.path);
}

/// An .npmrc mostly holds settings that a build needs, so it is masked only for a token.
bool is_npmrc_with_token(const Draft& draft, const Path& file) {
    const std::string text = draft.files.read(file).value_or("");
    return any_of(split(text, '\n'), [](std::string_view line) {
        const bool names_secret =
            line.find("_auth") != std::string_view::npos || line.find("_password") != std::string_view::npos;
        return names_secret && line.find("${") == std::string_view::npos;
    });
}

void hide_secret_files(Draft& draft) {
    for (const DirEntry& entry : draft.workspace_entries) {
        const bool is_npmrc = entry.name == ".npmrc";
        if (!is_npmrc && !is_secret_file_name(entry.name)) continue;
        const Resolved found = resolve(draft.files, entry.name, *draft.workspace);
        if (found.is_folder()) continue;  // a virtual environment is often called .env
        if (is_npmrc && !is_npmrc_with_token(draft, found.path)) continue;
        // The outer sandbox masks it already, and a second mask would rule out a writable workspace.
        if (draft.host.is_nested && draft.files.read(found.path) == "") continue;
        // Granting the file by name is how the caller lifts its mask.
        const bool is_granted_by_name = contains(draft.granted, found.path);
        if (!is_granted_by_name) hide_target(draft, found);
    }
}

void require_few_masks(const Draft& draft, const std::string& written) {
    if (draft.hidden.size() > most_masks)
        fail("--hide {} matches more than {} paths; hide their folders instead", written, most_masks);
}

void hide_pattern(Draft& draft, const std::string& written) {
    const Path& workspace = draft.plan.workspace.host_path;
    Path pattern = draft.expand(written);
    const Path alias(inside::workspace);
    if (draft.has_workspace_alias() && alias.contains(pattern)) pattern = pattern.rebased(alias, workspace);
    if (!draft.workspace && !written.starts_with('/') && !written.starts_with('~') && draft.granted.empty())
        return;
    const Path& base = workspace.contains(pattern) ? workspace : draft.host.home;
    for (const Path& match : expand_glob(draft.files, pattern, base)) {
        const Resolved found = resolve(draft.files, match.str());
        if (draft.workspace && found.path.contains(*draft.workspace)) {
            if (!found.links.empty() && workspace.contains(match)) continue;  // a link back to the top
            fail("--hide {} covers the whole workspace; narrow it, or use --workspace-mode empty", written);
        }
        hide_target(draft, found);
        require_few_masks(draft, written);
    }
}

/// The command knows the root's files by their paths inside, and so does whoever hides one.
void hide_in_root(Draft& draft, const std::string& written) {
    const FilesInRoot root(draft.files, *draft.root);
    for (const Path& match : expand_glob(root, Path(written), Path())) {
        const Resolved found = resolve(root, match.str());
        if (found.closed_folder) draft.hidden.push_back(root.on_host(*found.closed_folder));
        if (found.exists() && !found.path.is_root()) draft.hidden.push_back(root.on_host(found.path));
        require_few_masks(draft, written);
    }
}

bool is_in_writable(const Draft& draft, const Path& path) {
    return any_of(draft.plan.mounts, [&](const Mount& mount) {
        return mount.kind == MountKind::bind && mount.access.write && mount.source.contains(path);
    });
}

/// Where the command could create one of our folders, we create it first, so that a mount can cover it.
void reserve_own_folder(Draft& draft, const Path& folder) {
    if (is_in_writable(draft, folder)) draft.plan.own_folders.push_back(folder);
}

}  // namespace

void find_hidden(Draft& draft) {
    const FilesystemPolicy& filesystem = draft.policy.filesystem;
    if (filesystem.mask_secrets) hide_secret_files(draft);
    for (const std::string& pattern : filesystem.hide) {
        hide_pattern(draft, pattern);
        if (draft.root && pattern.starts_with('/')) hide_in_root(draft, pattern);
    }

    const auto hide_unless_named = [&](const Path& store) {
        if (!any_of(draft.granted, [&](const Path& top) { return store.contains(top); }))
            draft.hidden.push_back(store);
    };
    for (const Path& secret : draft.sensitive.system_secrets) {
        if (is_granted(draft, secret)) hide_unless_named(secret);
    }
    for (const Path& store : draft.sensitive.key_stores) {
        if (!filesystem.allow_sensitive || !is_granted(draft, store)) hide_unless_named(store);
    }
    for (const Path& folder : draft.sensitive.own_state) reserve_own_folder(draft, folder);
}

void find_unwritable(Draft& draft) {
    auto& unwritable = draft.unwritable;
    const auto add_git = [&](const Path& git_folder, const Path& project) {
        for (Path& path : git_control_paths(draft.host, git_folder, project))
            unwritable.push_back(std::move(path));
    };
    for (const Mount& mount : draft.plan.mounts) {
        if (mount.kind != MountKind::bind || !mount.access.write) continue;
        const Path& top = mount.source;
        draft.plan.writable.push_back(top);
        if (!mount.is_folder || mount.target == draft.home_inside) continue;
        if (top == draft.linked_git_folder || top.name() == ".git") {
            add_git(top, draft.workspace.value_or(top.parent()));
            continue;
        }
        for (const std::string_view name : host_executed_names()) unwritable.push_back(top / name);
        if (resolve(draft.files, ".git", top).is_folder()) {
            add_git(top / ".git", top);
        } else {
            unwritable.push_back(top / ".git");
        }
    }
    if (draft.plan.writable.empty()) return;

    // A command that could edit a profile could widen its next run.
    const Path config = resolve(draft.files, draft.host.own.config.str()).path;
    reserve_own_folder(draft, config);
    unwritable.push_back(draft.host.own.config);
    unwritable.emplace_back("/etc/agentbox");
    // Every user's guest kernel. The test spares other runs the look-up.
    const Path system_data("/var/lib/agentbox");
    if (any_of(draft.plan.writable, [&](const Path& top) { return top.contains(system_data); })) {
        unwritable.push_back(system_data);
    }
    // These are masked already, but a symlink on the way could send the next run's records elsewhere, or give
    // it another image.
    unwritable.push_back(draft.host.own.state);
    if (resolve(draft.files, draft.host.own.data.str()).exists()) unwritable.push_back(draft.host.own.data);
    // Or it could take the place of agentbox itself, as in a project's virtual environment.
    if (const auto& self = draft.host.executable; self && is_in_writable(draft, *self))
        unwritable.push_back(*self);
    for (const std::string& file : draft.policy.files) {
        unwritable.push_back(draft.host.expand(file, draft.host.current_folder.value_or(Path())));
    }
}

}  // namespace agentbox
