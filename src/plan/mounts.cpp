// Puts the mounts in order, and lays masks and protections over them.

#include <deque>
#include <set>

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

void sort_by_target(std::vector<Mount>& mounts) {
    std::stable_sort(mounts.begin(), mounts.end(),
                     [](const Mount& a, const Mount& b) { return a.target < b.target; });
}

/// Of several mounts at one place keeps the last, but a convenience link never displaces anything.
void drop_displaced(std::vector<Mount>& mounts) {
    std::vector<Mount> kept;
    kept.reserve(mounts.size());
    for (Mount& mount : mounts) {
        if (kept.empty() || kept.back().target != mount.target) {
            kept.push_back(std::move(mount));
        } else if (mount.kind != MountKind::symlink) {
            kept.back() = std::move(mount);
        }
    }
    mounts = std::move(kept);
}

/// Decides whether `mount` can go inside `holder`, and how.
bool fits(const Draft& draft, Mount& mount, const Mount& holder) {
    const bool is_wanted = contains(draft.granted, mount.source) && mount.shows_host_files();
    if (holder.kind == MountKind::scratch) return true;
    if (mount.kind == MountKind::symlink) return holder.target == draft.home_inside;
    if (holder.kind == MountKind::proc) return mount.kind == MountKind::mask;
    if (holder.kind == MountKind::overlay || holder.kind == MountKind::copy)
        return is_wanted || mount.kind == MountKind::scratch;
    if (holder.kind == MountKind::bind && !is_wanted && mount.kind != MountKind::scratch) return false;

    const Resolved existing = resolve(draft.files, mount.target.below(holder.target), holder.source);
    if (holder.kind != MountKind::bind || !existing.exists() || !existing.links.empty() ||
        existing.is_folder() != mount.is_folder) {
        if (!is_wanted) return false;
        fail(
            "{}: there is no place for a mount at {}, and making one would change the host's {}; choose "
            "another "
            "destination",
            mount.reason, mount.target, holder.kind == MountKind::bind ? holder.source : holder.target);
    }
    mount.make_target = false;
    return true;
}

class Covers {
public:
    explicit Covers(Draft& draft) : draft_(draft), plan_(draft.plan) {}

    void mask(const Path& host_path) {
        for (const Mount* mount : mounts_showing(host_path)) {
            Mount& cover = add(MountKind::mask, *mount, host_path);
            if (const auto content = draft_.mask_contents.find(host_path);
                content != draft_.mask_contents.end()) {
                cover.content = content->second;
                cover.access.write = true;
                // There the host can replace its file, and the command still sees ours.
                cover.in_place = mount->kind == MountKind::overlay || mount->kind == MountKind::copy;
            }
            if (mount->source == draft_.workspace) plan_.workspace.masked.push_back(host_path);
        }
    }

    /// For what a mount makes up, such as a file under /proc.
    void mask_made_up(const Path& path) {
        const Mount* holder = mount_holding(plan_.mounts, path);
        if (holder != nullptr && holder->kind == MountKind::proc) {
            covers_.push_back({.kind = MountKind::mask, .target = path, .optional = true});
        }
    }

    void add_cover(Mount cover) { covers_.push_back(std::move(cover)); }

    void pin(const Path& host_path) {
        add_where_writable(MountKind::pin, host_path);
        if (draft_.files.info(host_path).kind == FileKind::symlink) plan_.guarded.push_back(host_path);
    }

    void shadow(const Path& folder) {
        for (Mount* cover : add_where_writable(MountKind::shadow, folder))
            cover->access = draft_.writable_access();
    }

    /// Git renames a new file over its configuration, which it cannot do to a mount. But it follows a symlink
    /// first, and works beside what that leads to.
    void divert(const Path& config, const std::string& content) {
        const Path folder(inside::private_configs);
        const Path copy = folder / std::to_string(private_configs_.size());
        if (private_configs_.empty())
            private_configs_.push_back(
                {.kind = MountKind::scratch, .target = folder, .access = {.write = true}});
        private_configs_.push_back({.kind = MountKind::file,
                                    .target = copy,
                                    .content = content,
                                    .access = {.write = true},
                                    .is_folder = false});
        for (Mount* cover : add_where_writable(MountKind::divert, config)) cover->content = copy.str();
        // A grant can show the same file a second time, read-only.
        for (const Mount* mount : mounts_showing(config)) {
            if (!writes_through(*mount)) add(MountKind::divert, *mount, config).content = copy.str();
        }
    }

    void protect(const Path& path) {
        const Resolved found = resolve(draft_.files, path.str());
        for (const Path& link : found.links) pin(link);
        if (found.closed_folder) return protect(*found.closed_folder);  // or a chmod would open it
        const bool will_exist = found.exists() || contains(plan_.own_folders, found.path);
        if (will_exist && plan_.abilities.has_namespaces) {
            add_where_writable(MountKind::protect, found.path);
        } else if (any_of(plan_.writable,
                          [&](const Path& top) { return top.contains(found.path) && top != found.path; })) {
            plan_.watched.push_back(found.path);
            // If its folder could be swapped, what is protected beside it would go too.
            if (draft_.files.info(found.path.parent()).kind == FileKind::directory) {
                add_where_writable(MountKind::pin, found.path.parent());
            }
        }
    }

    /// A read-only grant inside a writable one would move away with its parent.
    void pin_parents_of(const Mount& mount) {
        const Mount* holder = mount_holding(plan_.mounts, mount.target.parent());
        if (holder != nullptr && writes_through(*holder)) pin_between(*holder, mount.target);
    }

    void append_to_plan() {
        // At one place the strongest goes first, and makes the others needless.
        std::sort(covers_.begin(), covers_.end(), [](const Mount& a, const Mount& b) {
            return a.target == b.target ? a.kind < b.kind : a.target < b.target;
        });
        plan_.mounts.insert(plan_.mounts.begin(), private_configs_.begin(), private_configs_.end());
        std::set<Path> closed;
        std::vector<Path> shadows;
        const Path* previous = nullptr;
        for (const Mount& cover : covers_) {
            if (previous != nullptr && *previous == cover.target) continue;
            previous = &cover.target;
            bool is_under_mask = false;
            for (Path up = cover.target; !up.is_root() && !is_under_mask; up = up.parent())
                is_under_mask = closed.contains(up);
            if (is_under_mask) continue;
            const bool is_in_shadow =
                any_of(shadows, [&](const Path& shadow) { return shadow.contains(cover.target); });
            if (is_in_shadow && (cover.kind == MountKind::shadow || cover.kind == MountKind::pin)) continue;
            if (cover.kind == MountKind::shadow) shadows.push_back(cover.target);
            if (cover.kind == MountKind::mask) closed.insert(cover.target);
            plan_.mounts.push_back(cover);
        }
    }

private:
    std::vector<const Mount*> mounts_showing(const Path& host_path) const {
        std::vector<const Mount*> showing;
        for (const Mount& mount : plan_.mounts) {
            if (mount.shows_host_files() && mount.source.contains(host_path) &&
                mount_holding(plan_.mounts, host_path.rebased(mount.source, mount.target)) == &mount) {
                showing.push_back(&mount);
            }
        }
        return showing;
    }

    /// A grant of the very path is how the caller lifts its protection.
    std::vector<Mount*> add_where_writable(MountKind kind, const Path& host_path) {
        std::vector<Mount*> added;
        for (const Mount* mount : mounts_showing(host_path)) {
            if (writes_through(*mount) && mount->source != host_path)
                added.push_back(&add(kind, *mount, host_path));
        }
        return added;
    }

    static bool writes_through(const Mount& mount) {
        return mount.kind == MountKind::bind && mount.access.write;
    }

    Mount& add(MountKind kind, const Mount& mount, const Path& host_path) {
        const Path target = host_path.rebased(mount.source, mount.target);
        if (writes_through(mount)) pin_between(mount, target);
        return covers_.emplace_back(
            Mount{.kind = kind, .target = target, .source = host_path, .optional = mount.optional});
    }

    /// A renamed parent would carry the cover away, and leave the old name free or the new one bare.
    void pin_between(const Mount& mount, const Path& target) {
        for (Path up = target.parent(); up != mount.target && mount.target.contains(up); up = up.parent()) {
            covers_.push_back({.kind = MountKind::pin, .target = up});
        }
    }

    Draft& draft_;
    Plan& plan_;
    std::deque<Mount> covers_;  ///< a deque, so that a reference outlasts the next addition
    std::vector<Mount> private_configs_;
};

}  // namespace

void settle_mounts(Draft& draft) {
    std::vector<Mount> wanted = std::move(draft.plan.mounts);
    // A deny beats an allow.
    std::erase_if(wanted, [&](const Mount& mount) {
        const Path& path = mount.kind == MountKind::file ? mount.target : mount.source;
        const bool is_added_device = mount.kind == MountKind::device && !mount.is_system;
        return (mount.shows_host_files() || mount.kind == MountKind::file || is_added_device) &&
               any_of(draft.hidden, [&](const Path& hidden) { return hidden.contains(path); });
    });
    // A link must not stand where a real mount needs a folder.
    std::vector<Path> needed;
    for (const Mount& mount : wanted) {
        if (mount.kind != MountKind::symlink) needed.push_back(mount.target);
    }
    std::erase_if(wanted, [&](const Mount& mount) {
        return mount.kind == MountKind::symlink &&
               any_of(needed, [&](const Path& target) { return mount.target.contains(target); });
    });
    sort_by_target(wanted);
    drop_displaced(wanted);

    std::vector<Mount>& settled = draft.plan.mounts;
    settled.clear();
    settled.reserve(wanted.size());
    for (Mount& mount : wanted) {
        const Mount* holder = mount_holding(settled, mount.target);
        const bool is_in_host_scratch =
            draft.plan.host_scratch && draft.plan.host_scratch->contains(mount.target);
        if (holder != nullptr && !is_in_host_scratch && !fits(draft, mount, *holder)) continue;
        settled.push_back(std::move(mount));
    }
    if (!draft.root) return;
    fill_from_root(draft);
    sort_by_target(settled);
}

void plan_covers(Draft& draft) {
    Covers covers(draft);
    for (const Path& path : draft.hidden) {
        covers.mask(path);
        covers.mask_made_up(path);
    }
    for (const Path& folder : draft.sensitive.own_state) {
        const FileInfo info = draft.files.info(folder);
        const bool exists = info.kind != FileKind::missing || info.is_denied;
        if (exists || contains(draft.plan.own_folders, folder)) covers.mask(folder);
    }
    for (const Path& path : draft.unwritable) covers.protect(path);
    for (const Path& path : draft.pinned) covers.pin(path);
    for (const Path& folder : draft.shadowed) covers.shadow(folder);
    for (const auto& [config, content] : draft.diverted) covers.divert(config, content);
    for (const Mount& mount : draft.plan.mounts) {
        if (!mount.make_target && !mount.access.write) covers.pin_parents_of(mount);
        if (mount.kind != MountKind::proc) continue;
        for (Mount& cover : covers_of_proc(draft, mount)) covers.add_cover(std::move(cover));
    }
    covers.append_to_plan();
    if (draft.has_workspace_alias()) {
        draft.plan.mounts.push_back({.kind = MountKind::alias,
                                     .target = Path(inside::workspace),
                                     .source = draft.plan.workspace.inside_path});
    }
}

}  // namespace agentbox
