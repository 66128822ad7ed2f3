#include "workspace/layer.hpp"

#include "git/index.hpp"
#include "sys/text.hpp"
#include "workspace/live_index.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

std::string read_index_file(const Fd& file) {
    constexpr size_t largest = size_t{256} << 20;
    return file && lseek(file.get(), 0, SEEK_SET) == 0 ? read_all(file.get(), largest).value_or("") : "";
}

}  // namespace

std::optional<Owner> sandbox_user_of(const Plan& plan) {
    if (geteuid() != 0) return std::nullopt;
    for (const Mount& mount : plan.mounts) {
        if (mount.target == plan.workspace.inside_path && mount.act_as) return mount.act_as;
    }
    return plan.identity.outside;
}

Layer::Layer(const Plan& plan, Path path, Excluded covered, FileTime started)
    : path_(std::move(path)),
      layout_(plan.workspace.mode == WorkspaceMode::cow ? Comparison::Layout::upper_layer
                                                        : Comparison::Layout::whole_tree),
      covered_(std::move(covered)),
      started_(started) {
    if (plan.workspace.mode == WorkspaceMode::empty) return;
    folder_ = open_without_symlinks(AT_FDCWD, path_.str(), O_PATH | O_DIRECTORY);
    host_.emplace(check(folder_.get(), "open the workspace", path_.str()));
    // A copy does not show who made a difference; without this, the host's edits would pass for the
    // command's.
    if (!is_overlay()) snapshot_ = take_snapshot(*host_, covered_, sandbox_user_of(plan));

    const std::optional<Repository>& repository = plan.workspace.repository;
    if (!repository) return;
    index_path_ = repository->git_folder / "index";
    index_at_start_ = open_without_symlinks(AT_FDCWD, index_path_.str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (path_.contains(index_path_)) index_ = index_path_.below(path_);
    place_in_repository_ = repository->top.contains(path_) ? path_.below(repository->top) : ".git";
}

Differences Layer::compare(uint64_t most_changes, const Excluded& skipped) const {
    const Tree sandbox = writes();
    // An applied file leaves the upper layer when the host changes it, and that is no deletion.
    Applied applied = applied_;
    std::erase_if(applied.paths, [&](const auto& each) {
        const auto& [path, last] = each;
        if (!is_overlay() || sandbox.inspect(path).exists()) return false;
        const Entry now = host_tree()->inspect(path);
        return now.inode != last.host.inode || now.status_changed != last.host.status_changed;
    });
    Excluded excluded = covered_;
    excluded.insert(skipped.begin(), skipped.end());
    Differences found = agentbox::compare({sandbox, layout_, host_tree(), snapshot_ ? &*snapshot_ : nullptr,
                                           excluded, applied, started_, most_changes});
    if (is_overlay()) mark_deleted_on_host(found.changes);
    if (originals_) originals_->correct(found.changes);
    settle_index(found.changes);
    return found;
}

/// A file that was written anew shows no sign of having been the host's. But git knows what was there.
void Layer::mark_deleted_on_host(Changes& changes) const {
    std::map<std::string, Change*> suspects;  // by their paths in the repository
    for (auto& [path, change] : changes) {
        if (!index_at_start_ || change.before.exists() || change.after.is_folder() ||
            applied_.paths.contains(path))
            continue;
        std::string folder = relative::parent(path);
        while (changes.contains(folder) && changes.at(folder).makes_folder())
            folder = relative::parent(folder);
        if (host_tree()->inspect(folder).status_changed >= started_)
            suspects.emplace(relative::join(place_in_repository_, path), &change);
    }
    if (suspects.empty()) return;
    const std::string index = read_index_file(index_at_start_);
    for (const size_t id_length : {git::sha1_length, git::sha256_length}) {
        git::read_index(index, id_length, [&](const git::IndexEntry& entry) {
            if (const auto found = suspects.find(std::string(entry.path)); found != suspects.end())
                found->second->host_changed = true;
            return true;
        });
    }
}

/// Even `git status` rewrites the index, and on neither side is that a change.
void Layer::settle_index(Changes& changes) const {
    const auto found = changes.find(index_);
    if (found == changes.end() || !index_at_start_) return;
    const std::string at_start = read_index_file(index_at_start_);
    if (stage_the_same(at_start, read_index_file(writes().open_file(index_)))) {
        changes.erase(found);
    } else if (stage_the_same(at_start, read_index_file(host_tree()->open_file(index_)))) {
        found->second.host_changed = false;
    }
}

bool Layer::was_merged(const std::string& path, const Change& change, const Entry& on_host,
                       ContentSource& source) const {
    if (!change.after.is_file() || !on_host.is_file()) return false;
    if (on_host.size != change.after.size) return true;
    const std::optional<Content> ours = source.content_of(path, change.after);
    const Fd theirs = host_tree()->open_file(path);
    return ours && theirs && !ours->equals({theirs.get(), 0, on_host.size});
}

void Layer::note_applied(const Changes& changes, ContentSource& source) {
    const Tree& host = *host_tree();
    std::set<std::string> folders{""};
    for (const auto& [path, change] : changes) {
        if (originals_) originals_->note_applied(path, change.after, source);
        if (path == index_) index_at_start_ = host.open_file(index_);
        const Entry on_host = host.inspect(path);
        if (is_overlay() && was_merged(path, change, on_host, source)) {
            applied_.paths.erase(path);
            merged_[path_ / path] = change.after.modified;
            continue;
        }
        if (!on_host.has_shape_of(change.after)) continue;  // the host has been quicker than we
        applied_.paths[path] = {change.after, on_host};
        // The whiteout goes with the apply, so one that is there later is a new deletion.
        if (is_overlay() && !on_host.exists()) applied_.paths.erase(path);
        std::string folder = on_host.is_folder() ? path : relative::parent(path);
        for (; folders.insert(folder).second; folder = relative::parent(folder))
            applied_.folders[folder] = host.inspect(folder).inode;
    }
}

int Layer::start_saving_originals(bool listens) {
    if (snapshot_) originals_.emplace(writes(), *host_tree(), covered_, started_).save_all(*snapshot_);
    if (!is_overlay()) return -1;
    Originals& originals = originals_.emplace(writes(), *host_tree(), covered_, started_);
    if (listens) originals.listen();
    originals.catch_up();
    return originals.descriptor();
}

bool Layer::list_host() {
    return originals_ && originals_->list_host();
}

void Layer::save_originals() {
    if (originals_) originals_->catch_up();
}

void Layer::begin_command() {
    if (!originals_) return;
    originals_->begin_command();
    if (index_at_start_ && (index_.empty() || !writes().inspect(index_).exists()))
        index_at_start_ =
            open_without_symlinks(AT_FDCWD, index_path_.str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

}  // namespace agentbox
