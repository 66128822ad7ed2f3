#include "workspace/store.hpp"

#include <sys/file.h>

#include <boost/range/adaptor/reversed.hpp>

#include "policy/units.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

// A folder has one of these before its id while it is being filled or emptied.
constexpr std::string_view arriving = ".new-";
constexpr std::string_view leaving = ".old-";
// And this while the run is still going, or if it never came to keep anything.
constexpr std::string_view announced = ".run-";
// Around a copy of a living sandbox's changes.
constexpr std::string_view autosaved = ".saved-";

FileTime now() {
    return std::chrono::system_clock::now();
}

bool is_finished(const RunSummary& run) {
    return run.change_count == 0;
}

bool is_announced(const RunSummary& run) {
    return run.id.starts_with(announced);
}

const Path& project_of(const RunSummary& run) {
    return run.project ? *run.project : run.workspace;
}

bool is_of_this_project(const RunSummary& run, const Path& here, const Host& host) {
    if (run.started_in == here) return true;
    if (!project_of(run).contains(here)) return false;
    for (Path up = here; up != project_of(run); up = up.parent()) {
        if (host.files->info(up / ".git").kind != FileKind::missing) return false;
    }
    return true;
}

bool try_lock(const Fd& folder) {
    return folder && flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
}

}  // namespace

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

    for (const DirEntry& entry : list_directory(folder_.get())) {
        if (entry.name.starts_with(autosaved)) recover_autosave(entry.name);
    }
    for (const DirEntry& entry : list_directory(folder_.get())) {
        if (!entry.name.starts_with(autosaved)) load(entry.name);
    }
    std::sort(runs_.begin(), runs_.end(), [](const auto& a, const auto& b) { return a.kept < b.kept; });
    drop_old_records();
}

Fd ChangeStore::open_folder(const std::string& name) const {
    return open_at(folder_.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

std::pair<Path, Fd> ChangeStore::reserve_autosave(const std::string& id) const {
    // It gets its name once it is locked. The lock is on a file, since a watchdog lets go of those on
    // folders.
    const Path draft = path_ / (std::string(arriving) + random_name(id.size()));
    const Path folder = path_ / (std::string(autosaved) + id);
    check(mkdir(draft.c_str(), S_IRWXU), "create a folder in", path_.str());
    Fd lock = open_at(AT_FDCWD, (draft / "lock").str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    remove_tree(AT_FDCWD, folder.str());  // of a set-up that fell back
    if (!try_lock(lock) || rename(draft.c_str(), folder.c_str()) < 0)
        throw SystemError("lock a folder in", errno, path_.str());
    return {folder, std::move(lock)};
}

void ChangeStore::recover_autosave(const std::string& name) const {
    const Fd lock = open_at(folder_.get(), name + "/lock", O_RDWR);
    if (lock ? !try_lock(lock) : errno != ENOENT) return;
    const std::string id = name.substr(autosaved.size());
    const std::string copy = fmt::format("{}/{}", name, autosave_name);
    if (renameat(folder_.get(), copy.c_str(), folder_.get(), id.c_str()) == 0) {
        withdraw(id);
    } else if (errno != ENOENT && errno != ENOTEMPTY && errno != EEXIST) {
        return;
    }
    remove_tree(folder_.get(), name);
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
        if (!name.starts_with(announced)) unreadable_.emplace(name, error.what());
    }
}

bool ChangeStore::hides_unfinished_run(const RunSummary& run) const {
    const auto is_related = [&](const RunSummary& other) {
        return project_of(other).contains(project_of(run)) || project_of(run).contains(project_of(other)) ||
               other.started_in == run.started_in;
    };
    const auto is_successor = [&](const RunSummary& other) {
        return other.kept > run.kept && project_of(other) == project_of(run) &&
               other.started_in == run.started_in;
    };
    return !any_of(runs_, is_successor) && any_of(runs_, [&](const RunSummary& other) {
        return other.kept < run.kept && !is_finished(other) && is_related(other);
    });
}

void ChangeStore::drop_old_records() {
    constexpr ptrdiff_t most_finished = 20;

    ptrdiff_t finished = std::count_if(runs_.begin(), runs_.end(), is_finished);
    for (const RunSummary& run : std::vector(runs_)) {
        if (!is_finished(run)) continue;
        const bool is_old = finished-- > most_finished || (run.expires && *run.expires <= now());
        if (!is_old || hides_unfinished_run(run)) continue;
        if (const Fd folder = open_folder(run.id); try_lock(folder)) remove(run.id);
    }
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
    std::vector<std::string> ids;
    for (const RunSummary& run : runs_) {
        if (!is_announced(run)) ids.push_back(run.id);
    }
    for (const auto& [id, reason] : unreadable_) ids.push_back(id);
    if (contains(ids, wanted)) return wanted;
    std::erase_if(ids, [&](const std::string& id) { return wanted.empty() || !id.starts_with(wanted); });
    if (ids.empty()) fail("no changes are kept as '{}'; see `agentbox changes list`", wanted);
    if (ids.size() > 1) fail("'{}' could be {}; give more of the id", wanted, fmt::join(ids, " or "));
    return ids.front();
}

std::string ChangeStore::find_last(const Host& host) const {
    const Path here = host.current_folder.value_or(Path());
    for (const RunSummary& run : boost::adaptors::reverse(runs_)) {
        if (!is_of_this_project(run, here, host)) continue;
        if (!is_announced(run)) return run.id;
        fail(
            "this project's last run, {}, has no changes kept: it is still running, was killed, or was "
            "discarded; for an earlier "
            "one, give its id from `agentbox changes list`",
            run.id.substr(announced.size()));
    }
    if (unfinished_runs().empty()) fail("no changes are kept; keep some with `agentbox run --keep`");
    fail("no changes are kept for the project in {}; for another's, give an id from `agentbox changes list`",
         here);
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
    const auto found = std::ranges::find(runs_, id, &RunSummary::id);
    const auto record =
        found != runs_.end() && hides_unfinished_run(*found) ? std::optional(*found) : std::nullopt;
    remove(id);  // first, since the disk may be full
    if (record) announce(*record);
}

void ChangeStore::require_room(const ChangesPolicy& policy) const {
    if (!policy.max_total) return;
    uint64_t total = 0;
    std::pair<uint64_t, std::string> largest;
    for (const RunSummary& run : unfinished_runs()) {
        const uint64_t size = disk_use(run.id);
        total += size;
        largest = std::max(largest, {size, run.id});
    }
    if (total == 0 || total < policy.max_total->count) return;
    throw StoreFull(fmt::format(
        "the kept changes fill changes.max_total of {}; apply some, or clear the largest with `agentbox "
        "changes discard {}`, or all with "
        "`agentbox changes discard --all`",
        to_text(*policy.max_total), largest.second));
}

Fd ChangeStore::lock(const OwnFolders& own) {
    Fd folder = ChangeStore(own).open_folder(".");
    check(retry_on_eintr([&] { return flock(folder.get(), LOCK_EX); }), "lock the kept changes");
    return folder;
}

std::optional<std::string> ChangeStore::reminder() const {
    std::vector<std::string> ids;
    for (const RunSummary& run : unfinished_runs()) {
        if (run.expires && *run.expires <= now()) ids.push_back(run.id);
    }
    if (ids.empty()) return std::nullopt;
    return fmt::format(
        "the changes kept as {} are past changes.max_age; apply them, or clear them with `agentbox changes "
        "discard`",
        first_of(ids));
}

void ChangeStore::announce(RunSummary summary) const {
    const std::string name = std::string(announced) + summary.id;
    if (summary.kept == FileTime()) summary.kept = now();
    summary.change_count = summary.held_count = summary.content_size = 0;
    // It is written under another name, so that nobody finds it half made. It needs no flush to outlast a
    // kill.
    const std::string draft = std::string(arriving) + random_name(summary.id.size());
    check(mkdirat(folder_.get(), draft.c_str(), S_IRWXU), "create a folder in", path_.str());
    const Fd file =
        open_at(folder_.get(), draft + "/manifest", O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (file && try_write_all(file.get(), encode_manifest(summary, {})) &&
        renameat(folder_.get(), draft.c_str(), folder_.get(), name.c_str()) == 0)
        return;
    const int error = errno;
    remove_tree(folder_.get(), draft);
    if (error != ENOTEMPTY && error != EEXIST) throw SystemError("write to", error, path_.str());
}

void ChangeStore::withdraw(const std::string& announced_id) const {
    remove_tree(folder_.get(), std::string(announced) + announced_id);
}

void ChangeStore::keep(RunSummary summary, Changes& changes, const OpenChangedFile& open_changed,
                       const Tree& host, const ChangesPolicy& policy) {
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
    withdraw(summary.id);
}

Path ChangeStore::lend(const RunSummary& summary, Changes& changes, const OpenChangedFile& open_changed,
                       const Tree* host, Limit<Bytes> max_size) const {
    const std::string name = std::string(arriving) + summary.id + '-' + random_name(4);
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
        // Blocks, so that a command cannot fill the store with holes.
        struct stat status {};
        if (fstatat(folder.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0)
            total += status.st_blocks * S_BLKSIZE;
    }
    return total;
}

}  // namespace agentbox
