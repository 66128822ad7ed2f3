// A cache is shown at its host path, which tools record, and a variable and a link in HOME lead there.

#include "plan/caches.hpp"

#include "plan/lasting_home.hpp"
#include "plan/overlay_support.hpp"
#include "plan/private_packages.hpp"
#include "plan/project_cache.hpp"
#include "sys/text.hpp"

namespace agentbox::ecosystems {
namespace {

constexpr size_t most_private_entries = 1024;  // each is a mount
constexpr std::string_view reason = "a dependency cache";

/// Where the tool looks by default, below the home folder.
std::string_view usual_place(const Cache& cache) {
    return std::string_view(cache.folder.back()).substr(2);
}

Words parts_of(const Cache& cache) {
    return cache.parts.empty() ? Words{"."} : cache.parts;
}

bool is_withheld(const Cache& cache, UserSettings& settings) {
    return any_of(cache.withheld_by, [&](const std::string& name) { return !settings.values(name).empty(); });
}

/// A link in a lasting HOME outlives the run, so it leads here, and each run decides what that is.
Path substitute_for(const Draft& draft, const Path& place) {
    return place.rebased(draft.home_inside, Path(inside::own) / "caches");
}

void add_scratch(Draft& draft, const Path& target) {
    draft.plan.mounts.push_back(
        {.kind = MountKind::scratch, .target = target, .access = draft.writable_access()});
}

class Caches {
public:
    Caches(Draft& draft, Project& project) : draft_(draft), project_(project) {}

    /// `is_used`: the project has one of the ecosystem's markers.
    void add(const Cache& cache, UserSettings& settings, bool is_used) {
        const auto known_as = locate(cache, settings);
        if (!known_as) return;
        const Resolved folder = resolve(draft_.files, known_as->str());
        if (is_left_to_a_grant(cache, folder.path)) return;
        if (is_used && folder.is_folder()) {
            // One that the caller keeps in the project shows as the rest of the project does.
            if (draft_.workspace->contains(*known_as) && !settings.is_tainted())
                return point_to(cache, *known_as);
            if (may_show(folder)) return add_users(cache, settings, *known_as, folder.path);
        }
        if (!keeps_downloads(draft_, cache)) return;
        const Path place = draft_.home_inside / usual_place(cache) / parts_of(cache).front();
        const auto shown = show_own(cache, std::nullopt, substitute_for(draft_, place));
        if (shown && cache.parts.empty()) point_to(cache, *shown);
    }

private:
    bool may_show(const Resolved& folder) const {
        return may_show_unasked(draft_, project_, folder) && !folder.path.contains(*draft_.workspace) &&
               !any_of(folders_, [&](const Path& other) {
                   return other.contains(folder.path) || folder.path.contains(other);
               });
    }

    void add_users(const Cache& cache, UserSettings& settings, const Path& known_as, const Path& folder) {
        folders_.push_back(folder);
        const bool was_shown = draft_.is_shown(folder);
        Words parts = parts_of(cache);

        // The project's own cache stands in for the first part.
        const Path first = folder / parts.front();
        std::optional<Path> own;
        const bool is_only_proven =
            cache.is_only_proven || (!cache.proofs.empty() && is_withheld(cache, settings));
        if (is_only_proven && was_shown) draft_.hidden.push_back(first);
        if ((is_only_proven || keeps_downloads(draft_, cache)) &&
            (!was_shown || draft_.files.info(first).kind == FileKind::directory))
            own = show_own(cache, settings.is_tainted() ? std::nullopt : std::optional(first), first);
        if (own || is_only_proven) parts.erase(parts.begin());
        const bool is_shown = show_public(cache, settings, folder, parts, was_shown) || own;
        if (own && *own != first) return cache.parts.empty() ? point_to(cache, *own) : void();

        // The tool needs to write beside the parts. And pnpm reinstalls everything if its store has moved.
        const bool needs_scratch = is_shown ? !cache.parts.empty() : !cache.shared_name.empty();
        const bool has_scratch = needs_scratch && !was_shown && draft_.plan.abilities.has_namespaces;
        if (has_scratch) add_scratch(draft_, folder);
        if (has_scratch || (is_shown && cache.parts.empty())) {
            draft_.link(known_as, folder);
            point_to(cache, known_as);
        }
    }

    std::optional<Path> show_own(const Cache& cache, const std::optional<Path>& users, const Path& target) {
        if (!draft_.host.can_store_caches) return std::nullopt;
        auto shown =
            show_project_cache(draft_, project_, support(), cache, users, target, is_useful_read_only(cache));
        if (shown) link_into_home(draft_.home_inside / usual_place(cache) / parts_of(cache).front(), *shown);
        return shown;
    }

    /// Shows `parts` without their private packages. Returns whether any was shown.
    bool show_public(const Cache& cache, UserSettings& settings, const Path& folder, const Words& parts,
                     bool was_shown) {
        if (parts.empty() || is_withheld(cache, settings)) return false;
        PrivatePackages packages = find_private_packages(draft_, project_, settings, cache, folder);
        if (parts.size() < cache.parts.size()) {
            for (auto* paths : {&packages.hidden, &packages.unlisted, &packages.neighbours, &packages.wanted})
                std::erase_if(*paths,
                              [&](const Path& path) { return (folder / cache.parts[0]).contains(path); });
        }
        if (settings.is_tainted() || !can_hide(packages) || !show_parts(cache, folder, parts, was_shown))
            return false;
        hide(packages);
        return true;
    }

    const OverlaySupport& support() { return support_ ? *support_ : support_.emplace(draft_); }

    std::optional<Path> locate(const Cache& cache, UserSettings& settings) const {
        auto configured = settings.first_path(cache.folder);
        if (cache.shared_name.empty() || (configured && holds_a_store(cache, *configured))) return configured;
        // A store that the tool chose itself lies at the top of the project's filesystem. What the project
        // records of it is hostile, so we look there ourselves.
        for (Path above = draft_.workspace->parent(); !above.is_root(); above = above.parent()) {
            const Path store = above / cache.shared_name;
            if (draft_.files.info(store).kind == FileKind::directory && holds_a_store(cache, store))
                return store;
        }
        return configured;
    }

    bool holds_a_store(const Cache& cache, const Path& folder) const {
        const Resolved found = resolve(draft_.files, folder.str());
        return found.is_folder() && !project_.finder().find(found.path, cache.holds).empty();
    }

    /// The caller has said how to show it, or what to put in its place.
    bool is_left_to_a_grant(const Cache& cache, const Path& folder) const {
        const Path place = draft_.home_inside / usual_place(cache);
        const auto decides = [&](const Grant& grant) {
            if (grant.destination.empty()) {
                const Path source = resolve(draft_.files, draft_.expand(grant.path).str()).path;
                return source.contains(folder) ||
                       any_of(cache.parts, [&](const std::string& part) { return source == folder / part; });
            }
            const Path target(grant.destination.starts_with('~')
                                  ? draft_.home_inside.str() + grant.destination.substr(1)
                                  : grant.destination);
            return target.contains(place) || place.contains(target) || target.contains(folder);
        };
        return any_of(draft_.policy.filesystem.read, decides) ||
               any_of(draft_.policy.filesystem.write, decides);
    }

    /// A tool cannot download into a read-only cache, so where it may download it is better off with an empty
    /// one.
    bool is_useful_read_only(const Cache& cache) const {
        const NetworkPolicy& network = draft_.policy.network;
        const bool is_offline =
            network.mode == NetworkMode::none ||
            (network.mode == NetworkMode::allowlist && network.allow.empty() && network.credentials.empty());
        return cache.read_only == ReadOnlyUse::always ||
               (cache.read_only == ReadOnlyUse::offline && is_offline);
    }

    /// Returns whether any was shown.
    bool show_parts(const Cache& cache, const Path& folder, const Words& parts, bool is_in_another_mount) {
        bool has_shown = false;
        for (const std::string& name : parts) {
            const Resolved part = resolve(draft_.files, name, folder);
            // Private packages are not looked for behind a symlink, or in a closed folder.
            if (!part.is_folder() || !part.links.empty() || draft_.files.is_closed(part.path)) continue;
            const bool is_overlaid = support().can_overlay(part);
            if (!is_overlaid && !is_useful_read_only(cache)) continue;
            Mount& mount = draft_.show(part, reason);
            mount.optional = !is_overlaid;
            if (support().can_idmap(part.path)) mount.act_as = draft_.acting_owner(part.info);
            if (is_overlaid) {
                mount.kind = MountKind::overlay;
                mount.access = draft_.writable_access();
                if (is_in_another_mount)
                    draft_.granted.push_back(part.path);  // or it would count as needless
            }
            link_into_home(draft_.home_inside / usual_place(cache) / name, part.path);
            has_shown = true;
        }
        return has_shown;
    }

    void link_into_home(const Path& place, const Path& real) {
        if (draft_.policy.filesystem.home.empty()) return draft_.link(place, real);
        if (!draft_.plan.abilities.has_namespaces) return;
        draft_.link(place, substitute_for(draft_, place));
        draft_.link(substitute_for(draft_, place), real);
    }

    bool can_hide(const PrivatePackages& packages) const {
        // Landlock cannot keep a name from being listed.
        return packages.hidden.size() + packages.neighbours.size() <= most_private_entries &&
               (packages.unlisted.empty() || draft_.plan.abilities.has_namespaces);
    }

    void hide(const PrivatePackages& packages) {
        for (const Path& path : packages.hidden) {
            draft_.hidden.push_back(path);
            if (!draft_.plan.abilities.has_namespaces) continue;
            // What takes its place is writable, so that the tool can fetch or build the package anew.
            const FileKind kind = draft_.files.info(path).kind;
            if (kind == FileKind::directory) add_scratch(draft_, path);
            if (kind == FileKind::file) draft_.mask_contents[path] = "";
        }
        for (const Path& folder : packages.unlisted) add_scratch(draft_, folder);
        for (const Path& path : packages.neighbours) {
            const Resolved file = resolve(draft_.files, path.str());
            if (file.info.kind != FileKind::file || !file.links.empty()) continue;
            Mount& mount = draft_.show(file, reason);
            mount.optional = true;
            if ((file.info.mode & S_IROTH) == 0 && support().can_idmap(path))
                mount.act_as = draft_.acting_owner(file.info);
        }
        for (const Path& path : packages.wanted)
            draft_.plan.notices.push_back(fmt::format(
                "the project names a private package, which is hidden; show it with --ro {}", path));
    }

    void point_to(const Cache& cache, const Path& folder) {
        for (const std::string& name : cache.variables) draft_.tool_environment[name] = folder.str();
        for (const std::string& entry : cache.environment)
            draft_.tool_environment[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
    }

    Draft& draft_;
    Project& project_;
    std::optional<OverlaySupport> support_;
    std::vector<Path> folders_;
};

/// An earlier run may have left a link in a lasting HOME for a cache that this run does not show.
void back_leftover_links(Draft& draft, Project& project) {
    const Path home = lasting_home(draft.policy, draft.host);
    for (const EcosystemFile& file : ecosystem_files()) {
        for (const Cache& cache : project.ecosystem(file).caches) {
            for (const std::string& part : parts_of(cache)) {
                const Path place = draft.home_inside / usual_place(cache) / part;
                const Path substitute = substitute_for(draft, place);
                const Path link = place.rebased(draft.home_inside, home);
                if (draft.files.info(link).kind != FileKind::symlink ||
                    draft.files.link_target(link) != substitute.str())
                    continue;
                if (mount_holding(draft.plan.mounts, substitute) == nullptr) add_scratch(draft, substitute);
            }
        }
    }
}

}  // namespace

void plan_caches(Draft& draft, Project& project) {
    Caches caches(draft, project);
    for (const EcosystemFile& file : ecosystem_files()) {
        // Another root has its own tools, which its own variables configure.
        const bool is_used = !draft.root && project.uses(file);
        if (!draft.policy.filesystem.caches || (!is_used && draft.policy.packages.managers.empty())) continue;
        const Ecosystem& ecosystem = project.ecosystem(file);
        UserSettings settings(draft, project, ecosystem);
        for (const Cache& cache : ecosystem.caches) {
            if (is_used || (keeps_downloads(draft, cache) && !cache.needs_marker))
                caches.add(cache, settings, is_used);
        }
    }
    if (!draft.policy.filesystem.home.empty() && draft.plan.abilities.has_namespaces)
        back_leftover_links(draft, project);
}

}  // namespace agentbox::ecosystems
