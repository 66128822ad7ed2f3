#include "workspace/baseline.hpp"

#include "plan/secret_files.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {

Baseline::Baseline(const Plan& plan, bool finds_conflicts)
    : started_(finds_conflicts ? mark_start_of_run() : std::chrono::system_clock::now()),
      workspace_(plan, plan.workspace.host_path, covered_in_workspace(plan), started_) {
    const std::optional<Repository>& repository = plan.workspace.repository;
    if (!repository || plan.workspace.host_path.contains(repository->common)) return;
    for (const Mount& mount : plan.mounts) {
        const bool is_overlay = mount.kind == MountKind::overlay;
        if (mount.source != repository->common || (!is_overlay && mount.kind != MountKind::copy)) continue;
        git_folder_.emplace(plan, mount.source, covered_below(plan, mount.target), started_);
        git_folder_on_scratch_ = scratch_name(&mount - plan.mounts.data()) + (is_overlay ? "/upper" : "");
    }
}

void Baseline::attach(const Fd& writes, const Fd& scratch) {
    workspace_.attach(Fd(check(fcntl(writes.get(), F_DUPFD_CLOEXEC, 0), "hold the workspace")));
    if (!git_folder_) return;
    Fd folder = Tree(scratch.get(), Tree::Modes::override).open(git_folder_on_scratch_, O_PATH | O_DIRECTORY);
    check(folder.get(), "hold the git folder");
    git_folder_->attach(std::move(folder));
}

Fd Baseline::Found::open_changed(const std::string& path) const {
    Fd file = writes.open_file(path);
    check(file.get(), "read the sandbox's file", path);
    return file;
}

Baseline::Found Baseline::compare(uint64_t most_changes, const Excluded& skipped) const {
    const std::scoped_lock lock(mutex_);
    Found found{workspace_.compare(most_changes, skipped), workspace_.writes()};
    if (const Tree* host = host_tree()) found.host = *host;
    if (!git_folder_ || !found.host) return found;

    const Differences history =
        git_folder_->compare(most_changes - std::min<uint64_t>(most_changes, found.changes.size()), {});
    if (history.changes.empty() && history.is_complete) return found;
    if (any_of(found.changes,
               [](const Changes::value_type& entry) { return relative::contains(".git", entry.first); })) {
        found.lacks_git_folder = true;
        return found;
    }
    for (const auto& [path, change] : history.changes)
        found.changes.emplace(relative::join(".git", path), change);
    found.is_complete &= history.is_complete;
    found.writes = found.writes.with_git_folder(git_folder_->writes_folder());
    found.host = found.host->with_git_folder(git_folder_->host_folder());
    found.git_folder = git_folder_->path();
    return found;
}

std::optional<std::string> Baseline::name_of(const Path& on_host) const {
    if (host_tree() == nullptr || !workspace_.path().contains(on_host)) return std::nullopt;
    return std::string(on_host.below(workspace_.path()));
}

void Baseline::drop_unseen(Found& found, const Plan& plan) const {
    if (!found.host) return;
    const std::optional<Owner> reader = sandbox_user_of(plan);
    const auto is_closed = [&, &host = *found.host](std::string path) {
        for (; reader && !path.empty(); path = relative::parent(path)) {
            const Entry entry = host.inspect(path);
            if (!entry.exists() || !is_open_to(*reader, entry)) return true;
        }
        return false;
    };
    const bool is_copy = plan.workspace.mode == WorkspaceMode::copy;
    for (auto& [path, change] : found.changes) {
        // The host may have made it since the start, behind a folder or a file of the sandbox's own.
        const std::string name = relative::name(path);
        const bool may_be_masked = may_be_secret(relative::name(relative::parent(path)), name) ||
                                   (name.starts_with("config") && contains(split(path, '/'), ".git"));
        const bool was_closed = change.original && reader &&
                                !is_open_to(*reader, {change.before, found.host->inspect(path).owner});
        if (change.before.exists() &&
            ((is_copy && change.host_changed) || may_be_masked || was_closed || is_closed(path))) {
            change.before = {};
            change.original.reset();
        }
    }
    std::erase_if(found.changes, [](const Changes::value_type& entry) {
        return !entry.second.before.exists() && !entry.second.after.exists();
    });
}

void Baseline::note_applied(const Changes& changes, bool has_git_folder, ContentSource& source) {
    const std::scoped_lock lock(mutex_);
    Changes in_workspace;
    Changes in_git_folder;
    for (const auto& [path, change] : changes) {
        if (has_git_folder && relative::contains(".git", path)) {
            in_git_folder.emplace(relative::below(".git", path), change);
        } else {
            in_workspace.emplace(path, change);
        }
    }
    workspace_.note_applied(in_workspace, source);
    if (git_folder_) git_folder_->note_applied(in_git_folder, source);
}

std::map<Path, FileTime> Baseline::take_merged() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock ? workspace_.take_merged() : std::map<Path, FileTime>();
}

int Baseline::start_saving_originals(bool listens) {
    const std::scoped_lock lock(mutex_);
    if (git_folder_ && git_folder_->is_overlay()) git_folder_->start_saving_originals(false);
    return workspace_.start_saving_originals(listens);
}

bool Baseline::list_host() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return !lock || workspace_.list_host();
}

void Baseline::save_originals() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    workspace_.save_originals();
    if (git_folder_) git_folder_->save_originals();
}

void Baseline::begin_command() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    workspace_.begin_command();
    if (git_folder_) git_folder_->begin_command();
}

}  // namespace agentbox
