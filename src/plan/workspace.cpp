// Which folder is the workspace, how it is shown, and where the command starts.

#include <span>

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "plan/product_survey.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

Resolved find_folder(const Draft& draft) {
    const std::string& written = draft.policy.workspace.path;
    const Host& host = draft.host;
    if (!host.current_folder && !written.starts_with('/') && !written.starts_with('~')) {
        fail("the current folder no longer exists; change to another, or name one with --workspace");
    }
    const Path base = host.current_folder.value_or(Path());
    Resolved folder =
        resolve(draft.files, written.starts_with('~') ? host.expand(written, base).str() : written, base);
    if (!folder.is_folder())
        fail("the workspace {} is not a folder that can be reached; check --workspace", folder.path);
    return folder;
}

/// The mode after the rules for folders that are no project.
WorkspaceMode permitted_mode(Draft& draft, const Path& folder) {
    const WorkspaceMode mode = draft.policy.workspace.mode;
    if (mode == WorkspaceMode::empty) return mode;
    if (is_kernel_path(folder) || draft.sensitive.is_own_state(folder)) {
        fail("{} cannot be a workspace; change to a project folder, or use --workspace-mode empty", folder);
    }
    const auto objection = draft.sensitive.objection(folder);
    if (!objection || (draft.policy.filesystem.allow_sensitive && !folder.is_root())) return mode;
    const std::string_view remedy = folder.is_root()
                                        ? "change to a project folder or name one with --workspace"
                                        : "change to a project folder or add --allow-sensitive";
    if (mode == WorkspaceMode::read_write || !draft.sensitive.covers_a_home(folder)) {
        fail("the workspace {} {}; {}", folder, *objection, remedy);
    }
    draft.plan.notices.push_back(
        fmt::format("{} {}, so the workspace is empty; {}", folder, *objection, remedy));
    return WorkspaceMode::empty;
}

bool overlay_can_be_right(const Draft& draft, const Resolved& folder) {
    if (!draft.host.overlay_works) return false;
    // Copying up keeps a file's owner and group, and the sandbox has only one of each. A folder shared
    // through another group shows at its top, so a sample is enough.
    const Owner self = draft.acting_owner(folder.info).value_or(draft.host.caller);
    const auto is_editable_on_host_only = [&](const FileInfo& info) {
        if (info.owner.uid == self.uid) return info.owner.gid != self.gid;
        return (info.mode & (S_IWGRP | S_IWOTH)) != 0 && (info.mode & S_ISVTX) == 0 &&
               info.kind != FileKind::symlink;
    };
    constexpr size_t sample_size = 8;
    const auto sample =
        std::span(draft.workspace_entries).first(std::min(sample_size, draft.workspace_entries.size()));
    return !is_editable_on_host_only(folder.info) && !any_of(sample, [&](const DirEntry& entry) {
        return entry.kind != FileKind::socket &&
               is_editable_on_host_only(draft.files.info(folder.path / entry.name));
    });
}

Path choose_inside_path(const Draft& draft) {
    const Plan& plan = draft.plan;
    const Path& host_path = plan.workspace.host_path;
    if (!plan.abilities.has_namespaces) return draft.workspace.value_or(*plan.host_scratch / "workspace");
    const bool takes_scratch_place = host_path == Path("/tmp") || host_path == Path("/dev/shm");
    if (!draft.workspace || Path(inside::own).contains(host_path) ||
        (takes_scratch_place && plan.workspace.mode != WorkspaceMode::read_write)) {
        return Path(inside::workspace);
    }
    return host_path;
}

Path choose_start_folder(const Draft& draft) {
    const Path& top = draft.plan.workspace.inside_path;
    const std::string& chosen = draft.policy.workspace.chdir;
    if (chosen == "~" || chosen.starts_with("~/")) return Path(draft.home_inside.str() + chosen.substr(1));
    if (!chosen.empty()) return top / chosen;
    const auto& current = draft.host.current_folder;
    return draft.workspace && current && draft.workspace->contains(*current)
               ? current->rebased(*draft.workspace, top)
               : top;
}

void add_products_to_survey(Draft& draft) {
    Survey& all = draft.survey;
    if (draft.sensitive.covers_a_home(*draft.project)) return;
    ProductSurvey found = survey_products(draft.host, draft.files_once, *draft.project, all.skipped);
    all.secrets.insert(all.secrets.end(), found.secrets.begin(), found.secrets.end());
    all.notable.insert(all.notable.end(), found.git_folders.begin(), found.git_folders.end());
    all.closed.insert(all.closed.end(), found.closed.begin(), found.closed.end());
    draft.plan.workspace.executed_links = std::move(found.executed_links);
    if (found.cache) draft.plan.records.insert(std::move(*found.cache));
}

}  // namespace

void choose_workspace(Draft& draft) {
    WorkspacePlan& workspace = draft.plan.workspace;
    const Resolved folder = find_folder(draft);
    workspace.host_path = folder.path;
    workspace.mode = permitted_mode(draft, folder.path);
    if (workspace.mode != WorkspaceMode::empty) {
        if (draft.files.is_closed(folder.path)) {
            fail(
                "the workspace {} cannot be listed, so its secret files cannot be found; mend it with chmod "
                "u+rx",
                folder.path);
        }
        draft.workspace = folder.path;
        draft.workspace_entries = draft.files.list(folder.path);
    }
    const bool needs_mounts = workspace.mode == WorkspaceMode::cow || workspace.mode == WorkspaceMode::copy;
    if (needs_mounts && !draft.plan.abilities.has_namespaces) {
        fail(
            "a {} workspace needs mounts, and process isolation has none; use --profile low, or "
            "--workspace-mode ro, "
            "rw or empty",
            name_of(workspace.mode));
    }
    if (workspace.mode == WorkspaceMode::cow && !overlay_can_be_right(draft, folder))
        workspace.mode = WorkspaceMode::copy;
    workspace.inside_path = choose_inside_path(draft);
    draft.plan.start_folder = choose_start_folder(draft);
}

void plan_workspace(Draft& draft) {
    const Path& inside_path = draft.plan.workspace.inside_path;
    if (!draft.workspace) {
        draft.plan.mounts.push_back(
            {.kind = MountKind::scratch, .target = inside_path, .access = draft.writable_access()});
        return;
    }
    draft.show_as_workspace(resolve(draft.files, ".", *draft.workspace), "the workspace").target =
        inside_path;
    draft.survey = draft.take_survey(*draft.project);
    add_products_to_survey(draft);
    // The caller may have come by a symlink, and tools record the path as the shell gave it.
    const std::string logical = draft.host.variable("PWD");
    if (logical.starts_with('/') && Path(logical) != *draft.workspace &&
        resolve(draft.files, logical).path == *draft.workspace) {
        draft.link(Path(logical), inside_path);
    }
}

void plan_hard_links(Draft& draft) {
    WorkspacePlan& workspace = draft.plan.workspace;
    if (workspace.mode != WorkspaceMode::cow && workspace.mode != WorkspaceMode::copy) return;
    // In an overlay, joining copies the file up at each start. In a copy it frees space.
    const auto& disk = draft.policy.limits.disk;
    uint64_t room = disk && workspace.mode == WorkspaceMode::cow ? disk->count / 4 : UINT64_MAX;
    std::optional<Path> parted;
    for (const std::vector<Path>& group : draft.survey.hard_links) {
        const FileInfo file = draft.files.info(group.front());
        std::vector<Path> names;
        for (const Path& name : group) {
            if (!workspace.host_path.contains(name)) continue;
            const Path place = name.rebased(workspace.host_path, workspace.inside_path);
            const Mount* holder = mount_holding(draft.plan.mounts, place);
            if (holder != nullptr && holder->target == workspace.inside_path) names.push_back(place);
        }
        if (names.size() < 2 || file.link_count < names.size()) continue;
        if (file.size > room) {
            parted = group.front();
        } else {
            room -= file.size;
            workspace.hard_links.push_back(std::move(names));
        }
    }
    if (!parted) return;
    draft.plan.notices.push_back(
        fmt::format("the hard links of {} are separate files here, as they take too much space; raise --disk",
                    name_in_workspace(*parted, draft.plan)));
}

}  // namespace agentbox
