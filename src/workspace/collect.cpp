#include "workspace/collect.hpp"

#include "plan/git.hpp"
#include "plan/resolve.hpp"
#include "plan/secret_files.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// The folders that can be left out for the sake of the rest.
class Bulk {
public:
    Bulk(const Baseline& baseline, Sources& sources, uint64_t most_changes, bool keeps)
        : keeps_(keeps),
          writes_(baseline.writes()),
          host_(baseline.host_tree()),
          sources_(sources),
          many_(most_changes / 2) {
        survey("");
    }

    Excluded products;
    Excluded large;  ///< the deepest new folders with more than half of what may be kept

private:
    /// Counts what is not yet set aside.
    uint64_t survey(const std::string& folder) {
        const Fd opened = writes_.open(folder, O_RDONLY | O_DIRECTORY);
        uint64_t count = 0;
        for (const DirEntry& entry : opened ? list_directory(opened.get()) : std::vector<DirEntry>()) {
            ++count;
            const std::string path = relative::join(folder, entry.name);
            if (entry.kind != FileKind::directory || entry.name == ".git" || is_too_deep(path)) continue;
            if (keeps_ ? sources_.can_wait(path, true) : sources_.is_product(path, true)) {
                products.insert(path);
            } else if (const uint64_t below = survey(path);
                       below > many_ && (host_ == nullptr || !host_->inspect(path).exists())) {
                large.insert(path);
            } else {
                count += below;
            }
        }
        return count;
    }

    bool keeps_;
    Tree writes_;
    const Tree* host_;
    Sources& sources_;
    uint64_t many_;
};

/// A list that was cut short lacks the folders that the comparison was in.
void add_missing_folders(Baseline::Found& found) {
    std::set<std::string> seen{""};
    for (const auto& [path, change] : found.changes) {
        for (std::string up = relative::parent(path); change.after.exists() && seen.insert(up).second;
             up = relative::parent(up)) {
            const Entry theirs = found.host ? found.host->inspect(up) : Entry();
            if (!theirs.is_folder()) found.changes.try_emplace(up, Change{theirs, found.writes.inspect(up)});
        }
    }
}

}  // namespace

Baseline::Found find_sources(const Baseline& baseline, Sources& sources, uint64_t most_changes, bool keeps) {
    Bulk bulk(baseline, sources, most_changes, keeps);
    Excluded& skipped = bulk.products;
    Baseline::Found found = baseline.compare(most_changes, skipped);
    if (!found.is_complete && !bulk.large.empty()) {
        skipped.merge(bulk.large);
        found = baseline.compare(most_changes, skipped);
    }
    for (const std::string& path : skipped)
        found.changes[path] = {found.host ? found.host->inspect(path) : Entry(),
                               found.writes.inspect(path),
                               false,
                               {Concern::crowded_out}};
    if (!keeps) return found;
    if (!found.is_complete) {
        // A part of a history is a broken one.
        std::erase_if(found.changes, [](const Changes::value_type& entry) {
            return ('/' + entry.first).find("/.git/") != std::string::npos;
        });
    }
    add_missing_folders(found);
    return found;
}

std::optional<std::string> find_mask_source(const std::string& path, const Tree& writes, const Plan& plan) {
    const std::string name = relative::name(path);
    if (!may_be_secret(relative::name(relative::parent(path)), name) || Sources::is_named_like_product(path))
        return std::nullopt;
    const std::optional<std::string> written = read_all(writes.open_file(path).get());
    if (!written) return std::nullopt;
    const Path& top = plan.workspace.host_path;
    std::multimap<std::tuple<bool, bool, ptrdiff_t>, std::string, std::greater<>> likeliest;
    for (const Mount& mount : plan.mounts) {
        if (mount.kind != MountKind::mask || !mount.in_place || !top.contains(mount.source)) continue;
        const std::string source(mount.source.below(top));
        if (source == path && *written == mount.content) return std::nullopt;  // its own mask, untouched
        const bool is_gone = !writes.inspect(source).is_file();
        const bool is_same = *written == mount.content;
        // A file of another kind would be masked by other rules, which might show these secrets.
        const bool is_of_its_kind = name == mount.source.name() ||
                                    (name.starts_with(".env") && mount.source.name().starts_with(".env"));
        const bool was_edited = is_gone && !contains(plan.workspace.masked, top / path) &&
                                written->find(mask_placeholder) != std::string::npos;
        const bool was_copied = !written->empty() && !contains(plan.workspace.masked, top / path);
        if (source == path || !is_of_its_kind || !(is_same ? is_gone || was_copied : was_edited)) continue;
        const auto common_end =
            std::mismatch(path.rbegin(), path.rend(), source.rbegin(), source.rend()).first - path.rbegin();
        likeliest.emplace(std::tuple(is_same, is_gone, common_end), source);
    }
    if (likeliest.empty() || likeliest.count(likeliest.begin()->first) > 1) return std::nullopt;
    return likeliest.begin()->second;
}

void review_found(Baseline::Found& found, const OpenChangedFile& open_changed, Sources& sources,
                  const Plan& plan, const Policy& policy, const ChangesPolicy& limits, const Host& host) {
    const WorkspacePlan& workspace = plan.workspace;
    Destination project =
        describe_destination(found.host_tree(), workspace.host_path, workspace, policy, host);
    add_nested_repositories(project, found.changes, host);
    if (found.git_folder) {
        project.has_git_folder_elsewhere = true;
        for (const Path& path :
             git_control_paths(host, *found.git_folder,
                               workspace.repository ? workspace.repository->top : workspace.host_path)
                 .all()) {
            const Path real = resolve(*host.files, path.str()).path;
            if (found.git_folder->contains(real))
                project.also_executed.push_back(relative::join(".git", real.below(*found.git_folder)));
        }
    }
    project.is_build_product = [&](const std::string& path) { return sources.can_wait(path, false); };
    review(found.changes, open_changed, project, limits);
    for (auto& [path, change] : found.changes) {
        if (change.concerns.contains(Concern::masked))
            change.mask_source = find_mask_source(path, found.writes, plan);
    }
    if (!found.is_complete) hold_deletions(found.changes);
}

Sources sources_of(const Plan& plan, const Host& host) {
    const std::optional<Repository>& repository = plan.workspace.repository;
    return {host, plan.workspace.host_path, repository ? std::optional(repository->top) : std::nullopt};
}

}  // namespace agentbox
