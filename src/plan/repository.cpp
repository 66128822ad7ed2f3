// The repository around the workspace: the rest of its working tree, its git folder, and borrowed objects.
//
// Each is found through files that a hostile command may have written. So a folder outside the workspace is
// shown only if it is of the expected kind, and either points back or is named by a file that no sandbox
// can have made.

#include "plan/draft.hpp"
#include "plan/git.hpp"
#include "plan/project_record.hpp"
#include "plan/write_log.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr int deepest_alternate = 5;  // as in git
constexpr size_t most_alternates = 32;

bool is_off_limits(const Draft& draft, const Path& folder) {
    return draft.sensitive.objection(folder) || draft.sensitive.is_own_state(folder) ||
           is_system_folder(folder) || is_kernel_path(folder) || Path(inside::own).contains(folder);
}

/// Whether a sandbox may have written `pointer`, or a symlink on the way to what it names.
bool may_be_planted(const Draft& draft, const Path& pointer, const Resolved& target) {
    const auto is_suspect = [&](const Path& path) { return write_log::may_be_planted(draft.host, path); };
    return is_suspect(pointer) || any_of(target.links, is_suspect);
}

void mention(Draft& draft, const Path& pointer, const Path& target, std::string_view doubt) {
    const FilesystemPolicy& filesystem = draft.policy.filesystem;
    const auto shows_it = [&](const Grant& grant) {
        return resolve(draft.files, draft.expand(grant.path).str()).path.contains(target);
    };
    if (any_of(filesystem.read, shows_it) || any_of(filesystem.write, shows_it)) return;
    draft.plan.notices.push_back(
        fmt::format("{} leads to {}, which is not shown, since {}; if it is this project's, add --ro {}",
                    pointer, target, doubt, target));
}

/// As `git init --separate-git-dir` leaves one: it has a working tree, and does not say which.
bool is_unclaimed(const Draft& draft, const Repository& repository) {
    const Path& folder = repository.git_folder;
    const git::Config config = read_git_config(draft.host, folder / "config");
    const git::Setting* bare = config.find("core.bare");
    const bool has_tree_around = folder.name() == ".git" && draft.files.list(folder.parent()).size() > 1;
    return folder == repository.common && !has_tree_around && bare != nullptr && !bare->is_true() &&
           draft.files.info(folder).owner.uid == draft.files.info(repository.top).owner.uid;
}

/// The way from ".git" to the git folder, as it is written.
Path written_git_folder(const Draft& draft, const Path& top) {
    const Path entry = top / ".git";
    if (draft.files.info(entry).kind == FileKind::symlink) return top / draft.files.link_target(entry);
    return top / trim(replaced(draft.files.read(entry).value_or(""), "gitdir:", ""));
}

bool may_follow(Draft& draft, const Repository& repository) {
    const Path& top = repository.top;
    if (top.contains(repository.common)) return true;
    // A back pointer that the project itself holds proves nothing.
    if (top.contains(repository.git_folder) || is_off_limits(draft, repository.common)) return false;
    const auto claimed = claimed_working_tree(draft.host, repository.git_folder);
    if (claimed == top) return true;

    const Path entry = top / ".git";
    const Resolved way = resolve(draft.files, written_git_folder(draft, top).str());
    if (claimed || !is_unclaimed(draft, repository) || way.path != repository.git_folder) {
        mention(draft, entry, repository.common, "it may be another project's");
    } else if (may_be_planted(draft, entry, way)) {
        mention(draft, entry, repository.common, "a sandbox may have written that pointer");
    } else {
        return draft.plan.follows_pointers = true;
    }
    return false;
}

/// A sandbox that ran `git init` in a folder of projects must not have joined them into one.
bool is_users_own(const Draft& draft, const Repository& repository, const ProjectRecord& record) {
    const FileInfo entry = draft.files.info(repository.top / ".git");
    return record.repository == entry.inode ||
           !write_log::was_open(draft.host, repository.top, entry.changed);
}

std::optional<Repository> search(const Draft& draft) {
    const Path& workspace = *draft.workspace;
    if (auto own = repository_at(draft.host, workspace)) return own;
    if (draft.policy.origins.contains("workspace.path") || draft.plan.workspace.inside_path != workspace)
        return std::nullopt;
    const uid_t owner = draft.files.info(workspace).owner.uid;
    for (Path up = workspace; draft.files.info(up / ".git").kind == FileKind::missing;) {
        up = up.parent();
        const FileInfo info = draft.files.info(up);
        // Git, too, distrusts what another user has made, as in /tmp.
        if (is_off_limits(draft, up) || info.owner.uid != owner || (info.mode & S_ISVTX) != 0) break;
        if (auto above = repository_at(draft.host, up)) return above;
    }
    return std::nullopt;
}

Mount& show_read_only(Draft& draft, const Path& folder, std::string_view reason) {
    const Resolved found = resolve(draft.files, folder.str());
    draft.granted.push_back(folder);
    Mount& mount = draft.show(found, reason);
    mount.access.execute = draft.policy.workspace.exec;
    mount.act_as = draft.acting_owner(found.info);
    return mount;
}

void show_git_folder(Draft& draft, const Repository& repository) {
    constexpr std::string_view reason = "the workspace's git folder";
    const Path& workspace = *draft.workspace;
    const Path& common = repository.common;
    if (workspace.contains(common)) return;
    if (common.contains(workspace) && draft.plan.workspace.mode != WorkspaceMode::read_write) {
        show_read_only(draft, common, reason);  // two overlays must not share files
    } else {
        draft.show_as_workspace(resolve(draft.files, common.str()), reason);
    }
    draft.linked_git_folder = common;
    if (repository.top.contains(common)) return;
    const Path written = written_git_folder(draft, repository.top);
    draft.link(written, repository.git_folder);
    // A relative pointer leads elsewhere from /workspace.
    if (draft.has_workspace_alias() && workspace == repository.top && workspace.parent().contains(written))
        draft.link(written.rebased(workspace.parent(), Path()), repository.git_folder);
}

/// `git clone --shared` and `--reference` leave objects in another repository.
void show_alternates(Draft& draft, const Path& objects, int depth) {
    const Path list = objects / "info/alternates";
    const std::string text = draft.files.read(list).value_or("");
    std::vector<std::string_view> lines = split(text, '\n');
    lines.resize(std::min(lines.size(), most_alternates));
    for (const std::string_view line : lines) {
        const Resolved found = resolve(draft.files, trim(line), objects);
        const Path git_folder = found.path.parent();
        const bool is_object_store = found.is_folder() && found.path.name() == "objects" &&
                                     draft.files.info(git_folder / "HEAD").kind == FileKind::file &&
                                     draft.files.info(found.path / "pack").kind == FileKind::directory;
        const bool is_of_dotfiles =
            git_folder.name().starts_with('.') && draft.sensitive.covers_a_home(git_folder.parent());
        if (!is_object_store || draft.is_shown(found.path) || is_of_dotfiles ||
            is_off_limits(draft, git_folder))
            continue;
        if (may_be_planted(draft, list, found)) {
            mention(draft, list, found.path, "a sandbox may have written that pointer");
            continue;
        }
        show_read_only(draft, found.path, "objects that the repository borrows").access.execute = false;
        draft.link(objects / trim(line), found.path);
        draft.plan.follows_pointers = true;
        if (depth < deepest_alternate) show_alternates(draft, found.path, depth + 1);
    }
}

}  // namespace

void find_repository(Draft& draft) {
    if (!draft.workspace) return;
    draft.project = draft.workspace;
    std::optional<Repository> repository = search(draft);
    if (repository && !may_follow(draft, *repository)) repository.reset();
    ProjectRecord& record = draft.record.emplace(draft.host, repository ? repository->top : *draft.workspace);
    if (!repository) return;

    const Path& top = repository->top;
    if (is_users_own(draft, *repository, record)) {
        record.repository = draft.files.info(top / ".git").inode;
    } else if (top != draft.workspace) {
        draft.plan.notices.push_back(
            fmt::format("the repository at {0} is not shown, since a sandbox may have made it; if it is "
                        "yours, add --workspace {0}",
                        top));
        draft.record.emplace(draft.host, *draft.workspace);
        return;
    }
    draft.project = top;
    draft.plan.workspace.repository = repository;
}

void plan_repository(Draft& draft) {
    const std::optional<Repository>& repository = draft.plan.workspace.repository;
    if (!repository) return;
    if (repository->top != draft.workspace) {
        show_read_only(draft, repository->top, "the rest of the repository");
        // The workspace may be a filesystem of its own, at whose edge git would stop looking.
        draft.tool_environment["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1";
    }
    show_git_folder(draft, *repository);
    show_alternates(draft, repository->common / "objects", 1);
    // Its other working trees must know that a sandbox could write their indexes.
    if (!repository->top.contains(repository->common))
        ProjectRecord(draft.host, repository->common).save(draft.plan);
}

}  // namespace agentbox
