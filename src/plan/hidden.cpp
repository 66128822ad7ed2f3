// Which host paths are masked.

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "plan/root.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t most_masks = 4096;

/// Hides what `path` leads to. A symlink in the workspace cannot aim a mask at the system.
void hide_target(Draft& draft, const Resolved& found) {
    if (found.closed_folder && draft.is_granted(*found.closed_folder))
        draft.hidden.push_back(*found.closed_folder);
    if (found.exists() && (!draft.is_redirected(found) || draft.is_granted(found.path)))
        draft.hidden.push_back(found.path);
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
            fail("--hide {} matches the whole workspace; narrow it, or use --workspace-mode empty", written);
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

}  // namespace

void find_hidden(Draft& draft) {
    const FilesystemPolicy& filesystem = draft.policy.filesystem;
    for (const std::string& pattern : filesystem.hide) {
        hide_pattern(draft, pattern);
        if (draft.root && pattern.starts_with('/')) hide_in_root(draft, pattern);
    }

    const auto hide_unless_named = [&](const Path& store) {
        if (!any_of(draft.granted, [&](const Path& top) { return store.contains(top); }))
            draft.hidden.push_back(store);
    };
    for (const Path& secret : draft.sensitive.system_secrets) {
        if (draft.is_granted(secret)) hide_unless_named(secret);
    }
    for (const Path& store : draft.sensitive.key_stores) {
        if (!filesystem.allow_sensitive || !draft.is_granted(store)) hide_unless_named(store);
    }
    const size_t hidden_by_name = draft.hidden.size();
    find_secret_files(draft);
    if (draft.hidden.size() - hidden_by_name > most_masks) {
        fail(
            "more than {} files in {} seem to hold secrets; hide their folders with --hide, or add --set "
            "filesystem.mask_secrets=false",
            most_masks, draft.plan.workspace.host_path);
    }
    for (const Path& folder : draft.sensitive.own_state) draft.reserve_own_folder(folder);
}

}  // namespace agentbox
