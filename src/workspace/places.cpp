#include "workspace/places.hpp"

#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Also agentbox's own files: a command that could edit a profile could widen its next run.
std::vector<Path> executed_paths(const Path& project, const Policy& policy, const Host& host) {
    std::vector<Path> paths = git_control_paths(host, project / ".git", project);
    for (const std::string_view name : host_executed_names()) paths.push_back(project / name);
    for (const std::string& file : policy.files)
        paths.push_back(host.expand(file, host.current_folder.value_or(Path())));
    paths.insert(paths.end(), {host.own.config, host.own.state, host.own.data, host.own.runtime});
    return paths;
}

}  // namespace

Excluded covered_below(const Plan& plan, const Path& top) {
    Excluded covered;
    for (const Mount& mount : plan.mounts) {
        const bool shows_what_is_there = mount.kind == MountKind::protect || mount.kind == MountKind::pin;
        if (!shows_what_is_there && top.contains(mount.target) && mount.target != top)
            covered.emplace(mount.target.below(top));
    }
    for (const Listener& listener : plan.listeners) {
        const Path socket(listener.address);
        if (listener.kind == Listener::Kind::unix_stream && top.contains(socket))
            covered.emplace(socket.below(top));
    }
    return covered;
}

Excluded covered_in_workspace(const Plan& plan) {
    Excluded covered = covered_below(plan, plan.workspace.inside_path);
    for (const Path& masked : plan.workspace.masked) covered.emplace(masked.below(plan.workspace.host_path));
    return covered;
}

Destination describe_destination(const Tree* tree, const Path& folder, const WorkspacePlan& workspace,
                                 const Policy& policy, const Host& host) {
    Destination destination{tree, folder};
    if (tree == nullptr) return destination;
    // A project may itself lie in such a folder as ".claude", so what the two paths share does not count.
    Path shared = workspace.host_path;
    while (!shared.contains(folder)) shared = shared.parent();
    destination.place_in_project = folder.below(shared);
    for (const Path& masked : workspace.masked) {
        if (folder.contains(masked)) destination.masked.emplace(masked.below(folder));
    }
    const Path& project = workspace.host_path.contains(folder) ? workspace.host_path : folder;
    for (const Path& path : executed_paths(project, policy, host)) {
        Resolved found = resolve(*host.files, path.str());
        found.links.push_back(found.path);
        for (const Path& step : found.links) {
            if (folder.contains(step)) {
                destination.also_executed.emplace_back(step.below(folder));
            } else if (step == found.path && step.contains(folder) && !step.contains(project)) {
                destination.also_executed.emplace_back();  // all of it
            }
        }
    }
    return destination;
}

bool is_probably_wanted(const std::string& path, const Change& change) {
    constexpr std::string_view caches[] = {"__pycache__",  ".*_cache", ".cache",     ".hypothesis",
                                           ".tox",         ".gradle",  ".coverage*", "*.tsbuildinfo",
                                           ".eslintcache", "*.pyc"};
    const std::vector<std::string_view> names = split(path, '/');
    if (change.after.is_folder() || change.after.is_special()) return false;
    // Even `git status` rewrites the index, but only a commit or the like moves a branch.
    if (contains(names, ".git")) return contains(names, "heads");
    return !any_of(names, [&](std::string_view name) { return matches_any(caches, name); });
}

}  // namespace agentbox
