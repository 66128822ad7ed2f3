// Which of the project's files are masked for the credentials in them.

#include "git/keys.hpp"
#include "plan/draft.hpp"
#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/product_survey.hpp"
#include "plan/project.hpp"
#include "plan/secret_files.hpp"
#include "plan/tracked.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

bool needs_no_mask(const Draft& draft, const Resolved& found) {
    // A virtual environment is often called .env. Granting a file by name is how the caller lifts its mask.
    return !found.exists() || found.is_folder() || contains(draft.granted, found.path) ||
           !draft.is_granted(found.path) ||
           any_of(draft.hidden, [&](const Path& hidden) { return hidden.contains(found.path); });
}

/// A command can add any name to git's index, to have it shown in the next run. So once a sandbox has been
/// here, a file first counts as tracked when its content is what git has.
bool is_tracked_by_user(const Draft& draft, const Path& file, const TrackedFile& tracked) {
    const Host& host = draft.host;
    if (tracked.is_certain && draft.record->tracked.contains(std::string(file.below(*draft.project))))
        return true;
    const auto content = draft.files.read_large(file);
    if (content && git::is_checkout_of(*content, tracked.blob)) return true;
    return tracked.is_certain && !ProjectRecord::has_met_sandbox(host, file.parent()) &&
           !ProjectRecord::has_met_sandbox(host, tracked.git_folder);
}

/// What git's indexes list of `paths`. While the project's index is unchanged, the record answers for it.
/// That can say "tracked" only of a file that an earlier run has shown.
std::map<Path, TrackedFile> find_tracked_with_record(Draft& draft, const std::vector<Path>& paths) {
    ProjectRecord& record = *draft.record;
    const auto& repository = draft.plan.workspace.repository;
    const std::string stamp =
        repository && !paths.empty() ? change_stamp(draft.files.info(repository->git_folder / "index")) : "";
    std::set<std::string> known = std::exchange(record.checked, {});
    if (std::exchange(record.index, stamp) != stamp) known.clear();

    std::map<Path, TrackedFile> found;
    std::vector<Path> unknown;
    for (const Path& path : paths) {
        const std::string name(path.below(*draft.project));
        const auto holder =
            stamp.empty() ? std::nullopt : repository_holding(draft.host, path, *draft.project);
        const bool is_in_own_index = holder && holder->git_folder == repository->git_folder;
        if (is_in_own_index) record.checked.insert(name);
        if (!is_in_own_index || !known.contains(name)) {
            unknown.push_back(path);
        } else if (record.tracked.contains(name)) {
            found[path] = {.git_folder = holder->git_folder};
        }
    }
    for (auto& [path, entry] : find_tracked(draft.host, unknown, *draft.project)) {
        // Its content decides, and that can change while the index does not.
        const std::string name(path.below(*draft.project));
        if (!entry.is_certain || !record.tracked.contains(name)) record.checked.erase(name);
        found[path] = std::move(entry);
    }
    return found;
}

/// The outermost folder of dependencies or build products that holds `file`.
std::optional<Path> product_folder_of(const Draft& draft, const Path& file) {
    std::optional<Path> outermost;
    for (Path up = file.parent(); up != *draft.project && draft.project->contains(up); up = up.parent()) {
        if (is_product_folder(up.name())) outermost = up;
    }
    return outermost;
}

/// A clean build starts by removing the last one.
void allow_removal(Draft& draft, const Path& file) {
    const std::optional<Path> products = product_folder_of(draft, file);
    // A folder of sources can be called "build" too.
    if (!products || (!is_dependency_folder(products->name()) && products->parent() != *draft.project &&
                      !ecosystems::is_a_project(draft.files, products->parent())))
        return;
    for (Path up = file; products->contains(up); up = up.parent()) draft.plan.removable.push_back(up);
}

/// A build copies the project's test keys, and its tests read the copies.
bool is_copy_of_any(const Draft& draft, const Path& file, const std::vector<Path>& originals) {
    return any_of(originals, [&](const Path& original) {
        const auto content = original.name() == file.name() ? draft.files.read(file) : std::nullopt;
        return content && content == draft.files.read(original);
    });
}

void mask_secret_files(Draft& draft) {
    std::map<Path, std::optional<std::string>> masks;
    std::vector<Path> harmless;
    std::map<Path, std::vector<Path>> links;
    for (const Path& name : draft.survey.secrets) {
        const Resolved found = resolve(draft.files, name.name(), name.parent());
        if (found.closed_folder && draft.is_granted(*found.closed_folder))
            draft.hidden.push_back(*found.closed_folder);
        if (needs_no_mask(draft, found)) continue;
        links[found.path].insert(links[found.path].end(), found.links.begin(), found.links.end());
        if (found.info.kind != FileKind::file) {
            masks[found.path];
        } else if (auto content = mask_content(draft.files, name, found.path)) {
            // An outer sandbox masks it already, and a second mask would rule out a writable workspace.
            if (draft.host.is_nested && draft.files.read(found.path) == content) continue;
            masks[found.path] = std::move(content);
        } else {
            harmless.push_back(found.path);
        }
    }

    for (const std::vector<Path>& names : draft.survey.hard_links) {
        const auto masked =
            std::ranges::find_if(names, [&](const Path& name) { return masks.contains(name); });
        // Some filesystems list every file under one number.
        if (masked == names.end() || draft.files.info(*masked).link_count < 2) continue;
        for (const Path& name : names) {
            if (draft.files.info(name).inode == draft.files.info(*masked).inode)
                masks.emplace(name, masks.at(*masked));
        }
    }

    // The first run vouches also for files that have nothing to hide yet.
    const bool is_first_run =
        !draft.record->stored && !ProjectRecord::has_met_sandbox(draft.host, *draft.project);
    std::vector<Path> paths = is_first_run ? harmless : std::vector<Path>();
    for (const auto& [path, content] : masks) paths.push_back(path);
    const auto tracked = find_tracked_with_record(draft, paths);
    std::set<std::string> shown;
    for (const Path& path : harmless) {
        const std::string name(path.below(*draft.project));
        if (is_first_run ? tracked.contains(path) : draft.record->tracked.contains(name)) shown.insert(name);
    }
    std::vector<Path> tracked_by_user;
    for (const auto& [path, content] : masks) {
        const auto entry = tracked.find(path);
        if (entry != tracked.end() && is_tracked_by_user(draft, path, entry->second)) {
            // A command can stage a file that hides nothing yet, so that proves nothing for later.
            const std::string name(path.below(*draft.project));
            if (is_first_run || draft.record->tracked.contains(name) || draft.files.read(path) != content)
                shown.insert(name);
            tracked_by_user.push_back(path);
        }
    }
    for (const Path& path : tracked_by_user) masks.erase(path);
    const auto is_executed = [&](const Path& path) {
        return draft.project->contains(path) && is_host_executed(path.below(*draft.project));
    };
    for (auto& [path, content] : masks) {
        if (product_folder_of(draft, path) && is_copy_of_any(draft, path, tracked_by_user)) continue;
        // Nothing reviews what is written under a mask, so it must stay on a file that the host would run.
        if (!is_executed(path) && !any_of(links[path], is_executed)) allow_removal(draft, path);
        // Without the symlink that gives it its name, the next run would not know the file.
        for (const Path& link : links[path]) {
            draft.pinned.push_back(link);
            if (contains(draft.survey.secrets, path)) allow_removal(draft, link);
            if (draft.workspace->contains(link) && may_need_mask(link.parent().name(), link.name()))
                draft.plan.workspace.masked.push_back(link);
        }
        draft.hidden.push_back(path);
        if (content) draft.mask_contents[path] = std::move(*content);
    }
    draft.record->tracked = std::move(shown);
}

/// Whether or not git would take them, since a command can spoil a repository and mend it again.
std::set<Path> git_folders_in_project(const Draft& draft) {
    std::set<Path> folders;
    if (draft.plan.workspace.repository) folders.insert(draft.plan.workspace.repository->common);
    for (const Path& path : draft.survey.notable) {
        const Resolved found = path.name() == ".git" ? resolve(draft.files, path.str()) : Resolved();
        if (found.is_folder() && draft.is_granted(found.path)) folders.insert(found.path);
        if (path.name() == "HEAD") folders.insert(path.parent());
    }
    return folders;
}

void mask_git_credentials(Draft& draft, const Path& config) {
    const Resolved found = resolve(draft.files, config.str());
    if (found.info.kind != FileKind::file || needs_no_mask(draft, found) ||
        draft.diverted.contains(found.path))
        return;
    const std::string text = draft.files.read_large(found.path).value_or("");
    const std::string shown = git::config_without_credentials(text);
    if (shown == text) return;
    if (!draft.plan.abilities.has_namespaces) {
        if (!git::holds_credentials(text)) return;
        draft.plan.notices.push_back(
            fmt::format("{0} holds a credential and is closed, so git will fail; use --profile high, or show "
                        "it with --ro {0}",
                        found.path));
    }
    if (draft.plan.abilities.has_namespaces && draft.is_writable(found.path)) {
        draft.diverted[found.path] = shown;
    } else {
        draft.hidden.push_back(found.path);
        draft.mask_contents[found.path] = shown;
    }
}

}  // namespace

void find_secret_files(Draft& draft) {
    if (!draft.project || !draft.policy.filesystem.mask_secrets) return;
    draft.hidden.insert(draft.hidden.end(), draft.survey.closed.begin(), draft.survey.closed.end());
    mask_secret_files(draft);
}

void find_git_credentials(Draft& draft) {
    if (!draft.project || !draft.policy.filesystem.mask_secrets) return;
    for (const Path& folder : git_folders_in_project(draft)) {
        for (const Path& config : git_config_files(draft.host, folder)) mask_git_credentials(draft, config);
    }
}

}  // namespace agentbox
