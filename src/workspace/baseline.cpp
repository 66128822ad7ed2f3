#include "workspace/baseline.hpp"

#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// Whose rights over the workspace a root caller's sandbox has.
std::optional<Owner> stand_in_of(const Plan& plan) {
    if (geteuid() != 0) return std::nullopt;
    for (const Mount& mount : plan.mounts) {
        if (mount.target == plan.workspace.inside_path && mount.act_as) return mount.act_as;
    }
    return plan.identity.outside;
}

}  // namespace

Baseline::Baseline(const Plan& plan, bool finds_conflicts)
    : layout_(plan.workspace.mode == WorkspaceMode::cow ? Comparison::Layout::upper_layer
                                                        : Comparison::Layout::whole_tree),
      covered_(covered_in_workspace(plan)),
      started_(finds_conflicts ? mark_start_of_run() : std::chrono::system_clock::now()) {
    if (plan.workspace.mode == WorkspaceMode::empty) return;
    const std::string& path = plan.workspace.host_path.str();
    folder_ = open_without_symlinks(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    host_.emplace(check(folder_.get(), "open the workspace", path));
    // A copy does not show who made a difference; without this, the host's edits would pass for the
    // command's.
    if (plan.workspace.mode == WorkspaceMode::copy)
        snapshot_ = take_snapshot(*host_, covered_, stand_in_of(plan));
}

Differences Baseline::compare_with(const Tree& writes, uint64_t most_changes) const {
    // An applied file leaves the upper layer when the host changes it, and that is no deletion.
    Applied applied = applied_;
    std::erase_if(applied.paths, [&](const auto& each) {
        const auto& [path, last] = each;
        if (layout_ != Comparison::Layout::upper_layer || writes.inspect(path).exists()) return false;
        const Entry now = host_->inspect(path);
        return now.inode != last.host.inode || now.status_changed != last.host.status_changed;
    });
    return compare({writes, layout_, host_tree(), snapshot_ ? &*snapshot_ : nullptr, covered_, applied,
                    started_, most_changes});
}

void Baseline::drop_unseen(Changes& changes, const Plan& plan) const {
    const std::optional<Owner> reader = stand_in_of(plan);
    const auto is_closed = [&](std::string path) {
        for (; reader && !path.empty(); path = relative::parent(path)) {
            const Entry entry = host_->inspect(path);
            if (!entry.exists() || !is_open_to(*reader, entry)) return true;
        }
        return false;
    };
    for (auto& [path, change] : changes) {
        if (change.before.exists() && ((snapshot_ && change.host_changed) || is_closed(path)))
            change.before = {};
    }
    std::erase_if(changes, [](const Changes::value_type& entry) {
        return !entry.second.before.exists() && !entry.second.after.exists();
    });
}

void Baseline::note_applied(const Changes& changes) {
    std::set<std::string> folders{""};
    for (const auto& [path, change] : changes) {
        const Entry on_host = host_->inspect(path);
        if (!on_host.has_shape_of(change.after)) continue;  // the host has been quicker than we
        applied_.paths[path] = {change.after, on_host};
        // The whiteout goes with the apply, so one that is there later is a new deletion.
        if (layout_ == Comparison::Layout::upper_layer && !on_host.exists()) applied_.paths.erase(path);
        std::string folder = on_host.is_folder() ? path : relative::parent(path);
        for (; folders.insert(folder).second; folder = relative::parent(folder))
            applied_.folders[folder] = host_->inspect(folder).inode;
    }
}

}  // namespace agentbox
