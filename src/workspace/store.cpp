#include "workspace/store.hpp"

#include <sys/file.h>

#include "sys/text.hpp"

namespace agentbox {
namespace {

// A folder has one of these before its id while it is being filled or emptied.
constexpr std::string_view arriving = ".new-";
constexpr std::string_view leaving = ".old-";

FileTime now() {
    return std::chrono::system_clock::now();
}

bool is_finished(const RunSummary& run) {
    return run.change_count == 0;
}

bool try_lock(const Fd& folder) {
    return folder && flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
}

}  // namespace

ChangesPolicy with_one_run_fitting_the_store(ChangesPolicy policy) {
    if (policy.max_total && (!policy.max_size || policy.max_total->count < policy.max_size->count))
        policy.max_size = policy.max_total;
    return policy;
}

ChangeStore::ChangeStore(const OwnFolders& own) : path_(own.state / "changes") {
    make_private_directories(path_);
    folder_ = open_at(AT_FDCWD, path_.str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    struct stat status {};
    if (!folder_ || fstat(folder_.get(), &status) < 0)
        throw SystemError("open the folder", errno, path_.str());
    if (status.st_uid != geteuid())
        fail("{} belongs to another user; point XDG_STATE_HOME at a folder of your own", path_);
    if ((status.st_mode & ALLPERMS) != S_IRWXU)
        check(fchmod(folder_.get(), S_IRWXU), "make private", path_.str());

    for (const DirEntry& entry : list_directory(folder_.get())) load(entry.name);
    std::sort(runs_.begin(), runs_.end(), [](const auto& a, const auto& b) { return a.kept < b.kept; });
    drop_expired();
}

Fd ChangeStore::open_folder(const std::string& name) const {
    return open_at(folder_.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

void ChangeStore::load(const std::string& name) {
    const Fd folder = open_folder(name);
    if (!folder) return;
    if (name.starts_with(arriving) || name.starts_with(leaving)) {
        // Its maker was killed, unless it holds the lock or has not taken it yet.
        const bool is_fresh = Tree(folder.get()).inspect("").modified > now() - std::chrono::minutes(1);
        if ((name.starts_with(leaving) || !is_fresh) && try_lock(folder)) remove_tree(folder_.get(), name);
        return;
    }
    try {
        runs_.push_back(KeptRun::read_summary(folder.get()));
        runs_.back().id = name;
    } catch (const Error& error) {
        unreadable_.emplace(name, error.what());
    }
}

void ChangeStore::drop_expired() {
    constexpr ptrdiff_t most_finished = 20;

    ptrdiff_t finished = std::count_if(runs_.begin(), runs_.end(), is_finished);
    for (const RunSummary& run : std::vector(runs_)) {
        const bool is_surplus = is_finished(run) && finished-- > most_finished;
        if (is_surplus || (run.expires && *run.expires <= now())) drop_if_idle(run.id);
    }
}

bool ChangeStore::drop_if_idle(const std::string& id) {
    const Fd folder = open_folder(id);
    if (!try_lock(folder) || faccessat(folder.get(), Journal::file_name, F_OK, 0) == 0) return false;
    remove(id);
    return true;
}

void ChangeStore::remove(const std::string& id) {
    const std::string doomed = std::string(leaving) + id;
    if (renameat(folder_.get(), id.c_str(), folder_.get(), doomed.c_str()) < 0 && errno != ENOENT)
        throw SystemError("remove", errno, (path_ / id).str());
    remove_tree(folder_.get(), doomed);
    std::erase_if(runs_, [&](const RunSummary& run) { return run.id == id; });
}

std::vector<RunSummary> ChangeStore::unfinished_runs() const {
    std::vector<RunSummary> runs = runs_;
    std::erase_if(runs, is_finished);
    return runs;
}

std::string ChangeStore::find(const std::string& wanted) const {
    if (wanted == "last") {
        if (runs_.empty()) fail("no changes are kept; keep some with `agentbox run --keep`");
        return runs_.back().id;
    }
    std::vector<std::string> ids;
    for (const RunSummary& run : runs_) ids.push_back(run.id);
    for (const auto& [id, reason] : unreadable_) ids.push_back(id);
    if (contains(ids, wanted)) return wanted;
    std::erase_if(ids, [&](const std::string& id) { return wanted.empty() || !id.starts_with(wanted); });
    if (ids.empty()) fail("no changes are kept as '{}'; see `agentbox changes list`", wanted);
    if (ids.size() > 1) fail("'{}' could be {}; give more of the id", wanted, fmt::join(ids, " or "));
    return ids.front();
}

bool ChangeStore::has_id_starting_with(const std::string& start) const {
    return any_of(runs_, [&](const RunSummary& run) { return run.id.starts_with(start); });
}

KeptRun ChangeStore::open(const std::string& id, KeptRun::Use use) const {
    try {
        Fd folder = open_folder(id);
        check(folder.get(), "open their folder");
        return {std::move(folder), use};
    } catch (const Error& error) {
        fail("cannot read the changes in {}: {}; drop them with `agentbox changes discard {}`", path_ / id,
             error.what(), id);
    }
}

void ChangeStore::discard(const std::string& id) {
    std::optional<KeptRun> run;  // holds the lock
    try {
        run.emplace(open(id, KeptRun::Use::write));
    } catch (const Error&) {
        run.reset();  // what cannot be read can still be discarded
    }
    if (run) run->clean_up_workspace();
    remove(id);
}

std::vector<std::string> ChangeStore::keep(RunSummary summary, Changes& changes,
                                           const OpenChangedFile& open_changed, const Tree& host,
                                           const ChangesPolicy& policy) {
    constexpr Duration longest_age = std::chrono::years(100);  // more would overflow a FileTime
    summary.kept = now();
    if (policy.max_age) summary.expires = summary.kept + std::min(*policy.max_age, longest_age);
    constexpr size_t longest_command = 1000;
    summary.command.resize(std::min(summary.command.size(), longest_command));

    const std::string name(lend(summary, changes, open_changed, &host, policy.max_size).name());
    if (renameat(folder_.get(), name.c_str(), folder_.get(), summary.id.c_str()) < 0) {
        const int error = errno;
        remove_tree(folder_.get(), name);
        throw SystemError("rename a folder in", error, path_.str());
    }
    check(fsync(folder_.get()), "write to the disk", path_.str());
    return policy.max_total ? make_room(summary.id, *policy.max_total) : std::vector<std::string>();
}

Path ChangeStore::lend(const RunSummary& summary, Changes& changes, const OpenChangedFile& open_changed,
                       const Tree* host, Limit<Bytes> max_size) const {
    const std::string name = std::string(arriving) + summary.id;
    check(mkdirat(folder_.get(), name.c_str(), S_IRWXU), "create a folder in", path_.str());
    const Fd folder = open_folder(name);
    try {
        if (!try_lock(folder)) throw SystemError("lock a folder in", errno, path_.str());
        KeptRun::create(folder.get(), summary, changes, open_changed, host, max_size);
    } catch (...) {
        remove_tree(folder_.get(), name);
        throw;
    }
    return path_ / name;
}

uint64_t ChangeStore::disk_use(const std::string& id) const {
    const Fd folder = open_folder(id);
    uint64_t total = 0;
    for (const DirEntry& entry : folder ? list_directory(folder.get()) : std::vector<DirEntry>()) {
        // Blocks, so that a command cannot push out other runs with holes.
        struct stat status {};
        if (fstatat(folder.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
            total += status.st_blocks * S_BLKSIZE;
    }
    return total;
}

std::vector<std::string> ChangeStore::make_room(const std::string& newest, Bytes max_total) {
    std::vector<std::string> dropped;
    uint64_t total = disk_use(newest);
    const std::vector<RunSummary> newest_first(runs_.rbegin(), runs_.rend());
    for (const RunSummary& run : newest_first) {
        if (is_finished(run)) continue;
        total += disk_use(run.id);
        if (total > max_total.count && drop_if_idle(run.id)) dropped.push_back(run.id);
    }
    return dropped;
}

}  // namespace agentbox
