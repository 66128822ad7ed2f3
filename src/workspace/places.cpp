#include "workspace/places.hpp"

#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "plan/survey.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

bool is_repository(const Path& folder, const Host& host) {
    return host.files->info(folder / ".git").kind != FileKind::missing;
}

/// A settings folder often links to files elsewhere in its project.
void add_symlinks_below(std::vector<Path>& paths, const Path& top, const Host& host) {
    int budget = 200;  // the project is untrusted, and could be shaped to keep us walking
    for (std::vector<Path> folders{top}; !folders.empty() && budget-- > 0;) {
        const Path folder = folders.back();
        folders.pop_back();
        for (const DirEntry& entry : host.files->list(folder)) {
            if (entry.kind == FileKind::symlink) paths.push_back(folder / entry.name);
            if (entry.kind == FileKind::directory) folders.push_back(folder / entry.name);
        }
    }
}

std::vector<Path> executed_in(const Path& project, const Host& host) {
    const auto repository = repository_at(host, project);
    std::vector<Path> paths =
        git_control_paths(host, repository ? repository->common : project / ".git", project).all();
    for (const std::string_view name : host_executed_names()) {
        paths.push_back(project / name);
        add_symlinks_below(paths, project / name, host);
    }
    return paths;
}

/// Such a name counts in any folder, and may be a symlink to a file with an ordinary one.
std::vector<Path> executed_below(const Path& project, const Host& host) {
    std::vector<Path> paths;
    const Depth depth = SensitivePaths(host).covers_a_home(project) ? Depth::top_only : Depth::whole_tree;
    for (const Path& path : survey(host, *host.files, project, depth).notable) {
        if (!is_host_executed_name(path.name())) continue;
        paths.push_back(path);
        add_symlinks_below(paths, path, host);
    }
    return paths;
}

/// Notes where in the destination `paths` lead, and the symlinks on their way.
void note_executed(Destination& destination, const std::vector<Path>& paths, const Path& project,
                   const Host& host) {
    for (const Path& path : paths) {
        Resolved found = resolve(*host.files, path.str());
        found.links.push_back(found.path);
        for (const Path& step : found.links) {
            if (destination.path.contains(step)) {
                destination.also_executed.emplace_back(step.below(destination.path));
            } else if (step == found.path && step.contains(destination.path) && !step.contains(project)) {
                destination.also_executed.emplace_back();  // all of it
            }
        }
    }
}

}  // namespace

Excluded covered_below(const Plan& plan, const Path& top) {
    Excluded covered;
    for (const Mount& mount : plan.mounts) {
        const bool shows_what_is_there = mount.kind == MountKind::protect || mount.kind == MountKind::pin ||
                                         mount.kind == MountKind::shadow;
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

bool is_in_reach(const Path& path, const Plan& plan) {
    return (plan.workspace.mode != WorkspaceMode::empty && plan.workspace.host_path.contains(path)) ||
           (plan.host_scratch && plan.host_scratch->contains(path)) ||
           any_of(plan.writable, [&](const Path& top) { return top.contains(path); });
}

Destination describe_destination(const Tree* tree, const Path& folder, const WorkspacePlan& workspace,
                                 const Policy& policy, const Host& host) {
    Destination destination{tree, folder};
    // Masks above the workspace are not listed.
    destination.had_masks = !workspace.masked.empty() ||
                            (workspace.repository && workspace.repository->top != workspace.host_path);
    if (tree == nullptr) return destination;
    // A project may itself lie in such a folder as ".claude", so what the two paths share does not count.
    Path shared = workspace.host_path;
    while (!shared.contains(folder)) shared = shared.parent();
    destination.place_in_project = folder.below(shared);
    for (const Path& masked : workspace.masked) {
        if (folder.contains(masked)) destination.masked.emplace(masked.below(folder));
    }
    const Path& project = workspace.host_path.contains(folder) ? workspace.host_path : folder;
    note_executed(destination, executed_in(project, host), project, host);
    note_executed(destination, workspace.executed_links, project, host);
    if (workspace.mode != WorkspaceMode::empty)
        note_executed(destination, executed_below(workspace.host_path, host), project, host);
    Path above = project;
    while (!above.is_root() && !is_repository(above, host)) above = above.parent();
    if (above != project && !above.is_root())
        note_executed(destination, executed_in(above, host), project, host);

    // A command that could edit a profile, or agentbox itself, could widen its next run.
    std::vector<Path> own{host.own.config, host.own.state, host.own.data, host.own.runtime};
    for (const std::string& file : policy.files)
        own.push_back(host.expand(file, host.current_folder.value_or(Path())));
    if (host.executable) own.push_back(*host.executable);
    note_executed(destination, own, project, host);
    return destination;
}

void add_nested_repositories(Destination& destination, const Changes& changes, const Host& host) {
    if (destination.tree == nullptr) return;
    std::set<std::string> seen{""};
    for (const auto& [path, change] : changes) {
        for (std::string up = relative::parent(path); seen.insert(up).second; up = relative::parent(up)) {
            const Path folder = destination.path / up;
            if (is_repository(folder, host))
                note_executed(destination, executed_in(folder, host), folder, host);
        }
    }
}

ChangesPolicy limits_of_one_run(ChangesPolicy wanted, const Policy& policy) {
    const auto count_of = [](const Limit<Bytes>& limit) { return limit ? limit->count : UINT64_MAX; };
    const ChangesPolicy usual;
    // `agentbox stop` sets its keys in `wanted` alone.
    const auto is_default = [&](const char* key, Limit<Bytes> ChangesPolicy::*limit) {
        return !policy.origins.contains(key) && count_of(wanted.*limit) == count_of(usual.*limit);
    };
    if (is_default("changes.max_size", &ChangesPolicy::max_size))
        wanted.max_size = Bytes{std::max(
            count_of(usual.max_size), count_of(policy.limits.disk ? policy.limits.disk : usual.max_total))};
    if (!is_default("changes.max_total", &ChangesPolicy::max_total) &&
        count_of(wanted.max_total) < count_of(wanted.max_size))
        wanted.max_size = wanted.max_total;
    return wanted;
}

RunSummary describe_run(const std::string& id, const Plan& plan, const Policy& policy, const Host& host) {
    RunSummary summary{.id = id, .workspace = plan.workspace.host_path, .started_in = host.current_folder};
    for (const std::string& file : policy.files)
        summary.profiles.push_back(host.expand(file, host.current_folder.value_or(Path())).str());
    if (const std::optional<Repository>& repository = plan.workspace.repository) {
        summary.project = repository->top;
        summary.id_length = id_length_of(host, *repository);
    }
    return summary;
}

}  // namespace agentbox
