#include "plan/project_cache.hpp"

#include "sys/sha256.hpp"
#include "sys/text.hpp"

namespace agentbox {

uint64_t newest_generation(const FileView& files, const Path& folder) {
    uint64_t newest = 0;
    for (const DirEntry& entry : files.list(folder))
        newest = std::max(newest, parse_unsigned(entry.name).value_or(0));
    return newest;
}

uint64_t downloaded_bytes(const FileView& files, const Path& generation) {
    return parse_unsigned(trim(files.read(generation / "size").value_or(""))).value_or(0);
}

namespace ecosystems {
namespace {

/// A copy lies on the scratch space, and must leave most of that to the command.
constexpr uint64_t share_of_disk_for_a_copy = 4;

/// A mask hides a path, and would miss our link to the same file.
bool has_hidden_part(const Draft& draft, const Path& folder) {
    return any_of(draft.policy.filesystem.hide, [&](const std::string& written) {
        const Path pattern = draft.expand(written);
        if (draft.workspace && draft.workspace->contains(pattern)) return false;
        return any_of(expand_glob(draft.files, pattern, draft.host.home), [&](const Path& match) {
            const Path hidden = resolve(draft.files, match.str()).path;
            return hidden.contains(folder) || folder.contains(hidden);
        });
    });
}

/// A grant needs a place for its mount, which a read-only cache may lack.
bool has_granted_part(const Draft& draft, const Path& folder) {
    const auto is_within = [&](const Grant& grant) {
        return folder.contains(resolve(draft.files, draft.expand(grant.path).str()).path);
    };
    return any_of(draft.policy.filesystem.read, is_within) ||
           any_of(draft.policy.filesystem.write, is_within);
}

void read_lockfiles(ProjectCache& own, Project& project, const Cache& cache, const Path& users_cache) {
    own.users_cache = users_cache;
    own.proofs = cache.proofs;
    own.capital_mark = cache.capital_mark;
    std::string all = users_cache.str();
    bool has_any = false;
    for (const Proof& proof : cache.proofs) {
        all += fmt::format("{0}{1}{0}{2}", '\0', proof.pattern, fmt::join(proof.keep, " "));
        if (own.lockfiles.contains(proof.file)) continue;
        for (const std::string& text : own.lockfiles[proof.file] = project.read(proof.file)) {
            all += sha256(text);
            has_any |= !text.empty();
        }
    }
    if (has_any) own.digest = sha256(all);
}

/// Without mounts ours cannot take the place of the user's, and Yarn's Plug'n'Play knows its files by path.
void show_in_place(Draft& draft, ProjectCache& own) {
    const std::vector<DirEntry> entries = draft.files.list(own.files());
    own.shown_in_place = entries.size();
    for (const DirEntry& entry : entries) {
        if (entry.kind == FileKind::file)
            draft.plan.landlock.rules.push_back({.path = own.users_cache / entry.name, .optional = true});
    }
}

/// A run must not leave code for one that can write to more of the host.
std::string name_for_downloads(const Draft& draft, const Cache& cache, const Path& workspace) {
    const bool writes_to_project = draft.plan.workspace.mode == WorkspaceMode::read_write ||
                                   draft.policy.changes.on_exit == OnExit::apply;
    std::string name = fmt::format("{} {} {}", writes_to_project, cache.folder.back(), workspace);
    for (const Grant& grant : draft.policy.filesystem.write) name += '\0' + draft.expand(grant.path).str();
    return sha256(name);
}

}  // namespace

bool keeps_downloads(const Draft& draft, const Cache& cache) {
    return contains(draft.policy.packages.managers, cache.downloads) && draft.workspace &&
           draft.plan.abilities.has_namespaces;
}

std::optional<Path> show_project_cache(Draft& draft, Project& project, const OverlaySupport& support,
                                       const Cache& cache, const std::optional<Path>& users_cache,
                                       const Path& target, bool may_be_read_only) {
    const Path all = resolve(draft.files, (draft.host.own.state / "packages/v1").str()).path;
    Resolved source{.path = all, .info = {FileKind::directory, draft.host.caller}};
    const bool is_overlaid = support.can_overlay(source);
    const bool keeps = keeps_downloads(draft, cache);
    const bool is_copied = keeps && !is_overlaid;
    if (!keeps && !is_overlaid && (!may_be_read_only || has_granted_part(draft, target))) return std::nullopt;

    ProjectCache own;
    if (users_cache && !is_copied && !has_hidden_part(draft, *users_cache))
        read_lockfiles(own, project, cache, *users_cache);
    if (!keeps && own.digest.empty()) return std::nullopt;
    // Without downloads it holds only what the lockfiles prove, so projects with the same ones can share it.
    const Path folder =
        all / (keeps ? name_for_downloads(draft, cache, draft.plan.workspace.host_path) : own.digest);
    uint64_t number = newest_generation(draft.files, folder);
    if (keeps) {
        own.project = draft.workspace;
        own.most_bytes = draft.policy.packages.cache_size.value_or(Bytes{UINT64_MAX}).count;
        if (const auto& disk = draft.policy.limits.disk; is_copied && disk)
            own.most_bytes = std::min(own.most_bytes, disk->count / share_of_disk_for_a_copy);
        if (downloaded_bytes(draft.files, folder / std::to_string(number)) > own.most_bytes) ++number;
    }
    own.generation = folder / std::to_string(number);
    source.path = own.files();

    if (!draft.plan.abilities.has_namespaces && !cache.parts.empty()) show_in_place(draft, own);

    // Inside another mount it would count as needless.
    if (draft.is_shown(target)) draft.granted.push_back(source.path);
    Mount& mount = draft.show(source, "this project's dependency cache");
    if (draft.plan.abilities.has_namespaces) mount.target = target;
    if (support.can_idmap(all)) mount.act_as = draft.acting_owner(source.info);
    if (is_overlaid || is_copied) {
        mount.kind = is_overlaid ? MountKind::overlay : MountKind::copy;
        mount.access = draft.writable_access();
    }
    draft.plan.project_caches.push_back(std::make_shared<ProjectCache>(std::move(own)));
    return mount.target;
}

}  // namespace ecosystems
}  // namespace agentbox
