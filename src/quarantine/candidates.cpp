#include "quarantine/candidates.hpp"

#include <deque>

#include "core/base/error.hpp"
#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "plan/survey.hpp"
#include "plan/tracked.hpp"
#include "sys/text.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t most_dependency_folders = 20'000;
constexpr int dependency_depth_at_start = 2;
constexpr size_t most_remotes = 64;
constexpr size_t most_opened = 200;
// Packages come with their authors' editor settings, which nothing on the host reads there.
constexpr std::string_view package_folders[] = {"node_modules", "site-packages", "vendor", "Pods",
                                                "bower_components"};

}  // namespace

Candidates::Candidates(const Host& host, const Plan& plan, const Start* start)
    : host_(host), plan_(plan), start_(start) {
    roots.insert(plan.watched.begin(), plan.watched.end());
    roots.insert(plan.guarded.begin(), plan.guarded.end());
    roots.insert(plan.workspace.executed_links.begin(), plan.workspace.executed_links.end());
    const auto attempt = [&](const Path& near, const auto& step) {
        try {
            step();
        } catch (const Error&) {
            unsearched.push_back(near);
        }
    };
    for (const Path& top : plan.writable) {
        // A lasting HOME is never the host's to run.
        if (!contains(plan.own_folders, top) && host.files->info(top).kind == FileKind::directory)
            attempt(top, [&] { search(top); });
    }
    for (const Path& folder : std::set(git_folders)) attempt(folder, [&] { add_local_remotes(folder); });
    attempt(plan.workspace.host_path, [&] { add_hooks_of_worktrees(); });
}

bool Candidates::has_changed(const Path& path) const {
    return start_ != nullptr && host_.files->info(path).changed >= start_->time;
}

Candidates::~Candidates() {
    for (const auto& [folder, mode] : opened_) chmod(descriptor_path(folder.get()).c_str(), mode);
}

/// A folder that cannot be listed still gives up its files by name.
bool Candidates::open_up(const Path& folder) {
    if (!has_changed(folder) || !host_.files->is_closed(folder)) return false;
    const mode_t mode = host_.files->info(folder).mode;
    Fd handle = open_without_symlinks(AT_FDCWD, folder.str(), O_PATH | O_DIRECTORY);
    if (opened_.size() == most_opened || !handle ||
        chmod(descriptor_path(handle.get()).c_str(), mode | S_IRWXU) < 0) {
        unsearched.push_back(folder);
        return false;
    }
    opened_.emplace_back(std::move(handle), mode);
    return true;
}

void Candidates::search(const Path& top) {
    open_up(top);
    const std::optional<Repository>& repository = plan_.workspace.repository;
    if (top.name() == ".git" || (repository && top == repository->common && !top.contains(repository->top)))
        return add_git_folder(top, Area::searched_at_start);
    const Depth depth = top.contains(host_.home) ? Depth::top_only : Depth::whole_tree;
    Survey found;
    for (bool is_wider = true; std::exchange(is_wider, false);) {
        found = survey(host_, *host_.files, top, depth);
        for (const Path& folder : found.closed) is_wider |= open_up(folder);
    }
    for (const Path& path : found.notable) {
        try {
            add_notable(path, Area::searched_at_start);
        } catch (const Error&) {
            unsearched.push_back(path);
        }
    }
    search_dependencies(found.skipped);
    if (start_ == nullptr) return;
    // The host's git enters a repository anywhere in the tree, once the index lists it.
    const Path& limit = repository && repository->top.contains(top) ? repository->top : top;
    for (const auto& [path, entry] : find_tracked(host_, found.skipped, limit, Entries::submodules)) {
        const Resolved folder = resolve(*host_.files, path.str());
        if (folder.links.empty()) open_up(path);
        if (folder.links.empty() && !git_folders.contains(path / ".git"))
            add_notable(path / ".git", Area::deep);
    }
}

/// Breadth first, so that what lies near the top is always seen.
void Candidates::search_dependencies(const std::vector<Path>& folders) {
    struct Folder {
        Path path;
        int depth = 0;
        bool is_in_package = false;
        bool is_in_unchanged_package = false;
    };
    std::deque<Folder> pending;
    const auto enter = [&](Folder folder) {
        if (!folder.is_in_package && contains(package_folders, folder.path.name())) {
            folder.is_in_package = true;
            folder.is_in_unchanged_package = !has_changed(folder.path);
            if (folder.path.name() == "node_modules")
                folder.depth += dependency_depth_at_start + 1;  // it is wide
        }
        if (folder.depth <= dependency_depth_at_start ||
            (start_ != nullptr && !folder.is_in_unchanged_package))
            pending.push_back(std::move(folder));
    };
    for (const Path& folder : folders) enter({folder});
    for (size_t listed = 0; !pending.empty() && listed < most_dependency_folders;
         ++listed, pending.pop_front()) {
        const Folder folder = pending.front();
        std::vector<DirEntry> entries = host_.files->list(folder.path);
        if (entries.empty() && open_up(folder.path)) entries = host_.files->list(folder.path);
        for (const DirEntry& entry : entries) {
            const Path path = folder.path / entry.name;
            const bool is_gits = entry.name == ".git" || entry.name == "HEAD";
            if (is_gits || (!folder.is_in_package && is_host_executed_name(entry.name)))
                add_notable(path,
                            folder.depth <= dependency_depth_at_start ? Area::searched_at_start : Area::deep);
            if (entry.kind == FileKind::directory && !is_gits)
                enter({path, folder.depth + 1, folder.is_in_package, folder.is_in_unchanged_package});
        }
    }
}

/// A push runs the hooks of a remote on this machine, wherever that lies.
void Candidates::add_local_remotes(const Path& git_folder) {
    size_t count = 0;
    for (const git::Setting& setting : read_git_config(host_, git_folder / "config").settings) {
        if (!setting.key.is("remote.*.url") && !setting.key.is("remote.*.pushurl")) continue;
        const std::string url = replaced(setting.text(), "file://", "");
        if (url.find(':') != std::string::npos) continue;
        if (++count > most_remotes) fail("too many remotes");
        const Path named = host_.expand(url, git_folder.name() == ".git" ? git_folder.parent() : git_folder);
        for (const char* ending : {"", "/.git", ".git", ".git/.git"}) {
            const Path folder = resolve(*host_.files, named.str() + ending).path;
            const auto holds_it = [&](const Path& top) { return top.contains(folder); };
            if (!git_folders.contains(folder) && any_of(plan_.writable, holds_it))
                add_notable(folder / "HEAD", Area::searched_at_start);
        }
    }
}

/// core.hooksPath names a folder in each working tree. Only the project's own configuration is trusted with
/// it.
void Candidates::add_hooks_of_worktrees() {
    const std::optional<Repository>& repository = plan_.workspace.repository;
    if (!repository || !plan_.abilities.has_namespaces) return;
    const git::Config config = read_git_config(host_, repository->common / "config");
    const git::Setting* hooks = config.find("core.hookspath");
    for (const Path& folder : hooks != nullptr ? git_folders : std::set<Path>()) {
        const auto tree = folder.parent() == repository->common / "worktrees"
                              ? claimed_working_tree(host_, folder)
                              : std::nullopt;
        if (tree && roots.contains(*tree / ".git") && *tree != *tree / hooks->text())
            roots.insert(*tree / hooks->text());
    }
}

void Candidates::add_notable(const Path& path, Area area) {
    const FileView& files = *host_.files;
    const Path folder = path.parent();
    if (path.name() == "HEAD") {
        if (!looks_like_git_folder(files, folder)) return;
        // A new HEAD can make a git folder of one that has the user's own "config" or "hooks". Then it goes.
        const auto is_users = [&](const char* name) {
            return files.info(folder / name).kind != FileKind::missing && !has_changed(folder / name);
        };
        const bool is_disguise = has_changed(path) && !start_->git_folders.contains(folder) &&
                                 (is_users("config") || is_users("hooks"));
        if (!is_disguise) return add_git_folder(folder, area);
        roots.insert(path);
    } else if (path.name() == ".git" && files.info(path).kind == FileKind::directory) {
        add_git_folder(path, area);
    } else if (path.name() != ".git" && !is_host_executed_name(path.name())) {
        return;
    } else if (area == Area::deep) {
        deep_roots[path] = has_changed(path);
    } else {
        roots.insert(path);
    }
}

void Candidates::add_git_folder(const Path& top, Area area) {
    for (const Path& folder : {top, top / "modules", top / "worktrees"}) open_up(folder);
    for (const Path& folder : git_folders_in(*host_.files, top)) {
        open_up(folder);
        git_folders.insert(folder);
        std::vector<Path> paths{folder / "objects/info/alternates"};
        for (const std::string_view name : host_executed_git_names()) paths.push_back(folder / name);
        for (const std::string_view name : paused_work_files) paths.push_back(folder / name);
        // Through a symlink, git would reach files that we look for only under their own names.
        for (const char* name :
             {"objects", "objects/info", "modules", "worktrees", "rebase-merge", "sequencer"}) {
            if (host_.files->info(folder / name).kind == FileKind::symlink) paths.push_back(folder / name);
        }
        for (const Path& path : paths) {
            if (area == Area::deep) deep_roots[path] = has_changed(folder);
            if (area != Area::deep) roots.insert(path);
        }
    }
}

}  // namespace agentbox::quarantine
