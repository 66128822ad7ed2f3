#include "quarantine/candidates.hpp"

#include <deque>

#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/sensitive.hpp"
#include "plan/survey.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t most_dependency_folders = 20'000;
constexpr size_t most_opened = 200;
// Packages come with their authors' editor settings, which nothing on the host reads there.
constexpr std::string_view package_folders[] = {"node_modules", "site-packages", "vendor", "Pods",
                                                "bower_components"};

}  // namespace

Candidates::Candidates(const Host& host, const Plan& plan, FileTime start) : host_(host), start_(start) {
    roots.insert(plan.watched.begin(), plan.watched.end());
    roots.insert(plan.guarded.begin(), plan.guarded.end());
    for (const Path& top : plan.writable) {
        // A lasting HOME is never the host's to run.
        if (contains(plan.own_folders, top) || host.files->info(top).kind != FileKind::directory) continue;
        try {
            search(top);
        } catch (const Error&) {
            unsearched.push_back(top);
        }
    }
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
    if (looks_like_git_folder(*host_.files, top)) return add_git_folder(top, roots);
    const Depth depth = top.contains(host_.home) ? Depth::top_only : Depth::whole_tree;
    Survey found;
    for (bool is_wider = true; std::exchange(is_wider, false);) {
        found = survey(host_, *host_.files, top, depth);
        for (const Path& folder : found.closed) is_wider |= open_up(folder);
    }
    for (const Path& path : found.notable) {
        try {
            add_notable(path, roots);
        } catch (const Error&) {
            unsearched.push_back(path);
        }
    }
    search_dependencies(top, found.skipped);
}

/// Breadth first, so that what lies near the top is always seen.
void Candidates::search_dependencies(const Path& top, const std::vector<Path>& folders) {
    // The host's git enters a repository anywhere in the tree once the index lists it.
    const bool index_changed = has_changed(top / ".git/index");
    std::deque<std::pair<Path, bool>> pending;
    const auto enter = [&](const Path& folder, bool is_in_package) {
        const bool holds_packages = contains(package_folders, folder.name());
        if (!holds_packages || index_changed || has_changed(folder))
            pending.emplace_back(folder, is_in_package || holds_packages);
    };
    for (const Path& folder : folders) enter(folder, false);
    for (size_t listed = 0; !pending.empty(); ++listed, pending.pop_front()) {
        if (listed == most_dependency_folders) {
            if (index_changed) unsearched.push_back(top);
            return;
        }
        const auto [folder, is_in_package] = pending.front();
        std::vector<DirEntry> entries = host_.files->list(folder);
        if (entries.empty() && open_up(folder)) entries = host_.files->list(folder);
        for (const DirEntry& entry : entries) {
            const bool is_gits = entry.name == ".git" || entry.name == "HEAD";
            if (is_gits || (!is_in_package && is_host_executed_name(entry.name)))
                add_notable(folder / entry.name, uninventoried);
            if (entry.kind == FileKind::directory && !is_gits) enter(folder / entry.name, is_in_package);
        }
    }
}

void Candidates::add_notable(const Path& path, std::set<Path>& into) {
    if (path.name() == "HEAD") {
        if (looks_like_git_folder(*host_.files, path.parent())) add_git_folder(path.parent(), into);
    } else if (path.name() == ".git" && host_.files->info(path).kind == FileKind::directory) {
        add_git_folder(path, into);
    } else if (path.name() == ".git" || is_host_executed_name(path.name())) {
        into.insert(path);
    }
}

void Candidates::add_git_folder(const Path& top, std::set<Path>& into) {
    for (const Path& folder : {top, top / "modules", top / "worktrees"}) open_up(folder);
    for (const Path& folder : git_folders_in(*host_.files, top)) {
        open_up(folder);
        git_folders.insert(folder);
        for (const std::string_view name : host_executed_git_names()) into.insert(folder / name);
        into.insert(folder / "objects/info/alternates");
        uninventoried.insert(folder / "rebase-merge/git-rebase-todo");
        // Through a symlink, git would reach files that we look for only under their own names.
        for (const char* name : {"objects", "objects/info", "modules", "worktrees", "rebase-merge"}) {
            if (host_.files->info(folder / name).kind == FileKind::symlink)
                uninventoried.insert(folder / name);
        }
    }
}

}  // namespace agentbox::quarantine
