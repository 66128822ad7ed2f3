#include "packages/project_caches.hpp"

#include "core/base/error.hpp"
#include "packages/file_copies.hpp"
#include "packages/proofs.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {
namespace {

/// Tells a project from an earlier one at the same path, which often had the same inode too.
std::string identity_of(const FileView& files, const Path& project) {
    const FileTime born = files.birth_time(project).value_or(FileTime());
    return fmt::format("{} {}\n", files.info(project).inode, born.time_since_epoch().count());
}

Generation open_for_project(const FileView& files, const ProjectCache& cache) {
    Generation generation(cache.generation);
    if (!cache.project) return generation;
    const std::string identity = identity_of(files, *cache.project);
    const std::string recorded = generation.read("project");
    if (recorded == identity) return generation;
    if (!recorded.empty()) {
        generation.retire();
        generation = Generation(cache.generation);
    }
    generation.write("project", identity);
    return generation;
}

}  // namespace

bool ProjectCaches::fill(const Plan& plan, Host& host) try {
    shown_.clear();
    files_ = host.files;
    bool has_new_one = false;
    for (const auto& cache : plan.project_caches) {
        const auto mount = std::ranges::find(plan.mounts, cache->files(), &Mount::source);
        if (mount == plan.mounts.end() && plan.abilities.has_namespaces) continue;  // something hides it
        has_new_one |= files_->info(cache->generation).kind == FileKind::missing;
        Generation generation = open_for_project(*files_, *cache);
        if (newest_generation(*files_, cache->generation.parent()) !=
            parse_unsigned(cache->generation.name()))
            return false;
        add_proven_packages(*files_, *cache, generation);
        if (cache->shown_in_place && cache->shown_in_place != files_->list(cache->files()).size())
            return false;
        Shown& shown = shown_.emplace_back(Shown{cache, std::move(generation)});
        if (!cache->project) continue;
        shown.mount = *mount;
        shown.writes =
            scratch_name(mount - plan.mounts.begin()) + (mount->kind == MountKind::overlay ? "/upper" : "");
    }
    if (has_new_one) sweep(*files_, plan.project_caches.front()->generation.parent().parent());
    return true;
} catch (const Error& error) {
    notice(fmt::format("this run gets no dependency cache of the project's own: {}", error.what()));
    host.can_store_caches = false;
    return false;
}

/// Returns whether anything has changed.
bool ProjectCaches::keep_downloads(Shown& shown) const {
    const Fd folder =
        Tree(handles_->scratch.get(), Tree::Modes::override).open(shown.writes, O_RDONLY | O_DIRECTORY);
    const Tree writes(check(folder.get(), "read", shown.mount.target.str()), Tree::Modes::override);
    const uint64_t most = shown.cache->most_bytes;
    const uint64_t added = size_of(writes, "");
    if (added == 0) return false;
    if (added > most) fail("they take more than {}; raise packages.cache_size", to_text(Bytes{most}));
    require_room(shown.generation.files(), added);

    // A copy holds all that the cache did.
    const bool is_whole = shown.mount.kind == MountKind::copy;
    const uint64_t before = is_whole ? 0 : downloaded_bytes(*files_, shown.generation.path());
    const std::string project = shown.generation.read("project");
    std::optional<Generation> next = is_whole ? Generation::spare_in(shown.generation.path().parent())
                                              : std::move(shown.generation).take_for_change();
    if (!next) return false;
    const uint64_t size = before + added - std::min(before, apply_layer(writes, "", next->files()));
    if (size > most) {
        // What a tool has cached hangs together, so no part of it can go alone.
        notice(fmt::format("the cache at {} has outgrown {}, and starts afresh; raise packages.cache_size",
                           shown.mount.target, to_text(Bytes{most})));
        next = Generation::spare_in(next->path().parent());
    } else {
        next->write("size", fmt::format("{}\n", size));
    }
    next->write("project", project);
    next->publish();
    return true;
}

void ProjectCaches::finish(Result& result) {
    // A command that was stopped for what it did leaves nothing for the next.
    if (result.reason == Reason::finding) shown_.clear();
    std::shared_ptr<const ProjectCache> changed;
    for (Shown& shown : shown_) {
        try {
            if (shown.cache->project && keep_downloads(shown)) changed = shown.cache;
        } catch (const Error& error) {
            notice(fmt::format("the downloads in {} are not kept: {}", shown.mount.target, error.what()));
            changed = shown.cache;  // part of them may lie there
        }
    }
    shown_.clear();
    if (changed) sweep(*files_, changed->generation.parent().parent());
}

}  // namespace agentbox::packages
