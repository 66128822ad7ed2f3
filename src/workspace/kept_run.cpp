#include "workspace/kept_run.hpp"

#include <sys/file.h>

#include "sys/text.hpp"
#include "workspace/history.hpp"
#include "workspace/reconcile.hpp"

namespace agentbox {
namespace {

constexpr const char* manifest_name = "manifest";
constexpr const char* next_manifest_name = "manifest.next";
constexpr const char* content_name = "content";
constexpr const char* applying_name = "applying";

Fd create_private_file(int folder, const char* name) {
    Fd file = open_at(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    check(file.get(), "create the kept changes'", name);
    return file;
}

/// Replaces the manifest in one move.
void write_manifest(int folder, RunSummary& summary, const Changes& changes) {
    summary.change_count = changes.size();
    summary.held_count =
        std::count_if(changes.begin(), changes.end(), [](const auto& entry) { return entry.second.held; });
    const Fd file = create_private_file(folder, next_manifest_name);
    if (!try_write_all(file.get(), encode_manifest(summary, changes)) || fsync(file.get()) < 0)
        throw SystemError("write the list of kept changes", errno);
    check(renameat(folder, next_manifest_name, folder, manifest_name), "write the list of kept changes");
}

/// The files to be replaced that have more names than are replaced with them.
std::vector<std::string> find_parted(const Changes& changes, const Tree& workspace) {
    std::map<std::pair<dev_t, ino_t>, std::pair<std::string, nlink_t>> unseen_names;
    for (const auto& [path, change] : changes) {
        const Entry entry =
            change.before.is_file() && change.after.is_file() ? workspace.inspect(path) : Entry();
        if (entry.is_file() && entry.link_count > 1)
            --unseen_names.try_emplace({entry.filesystem, entry.inode}, path, entry.link_count)
                  .first->second.second;
    }
    std::vector<std::string> parted;
    for (const auto& [file, names] : unseen_names) {
        if (names.second > 0) parted.push_back(names.first);
    }
    return parted;
}

/// An old shortcut would no longer be true, and the sandbox's new one cannot be trusted.
void drop_git_shortcuts(Changes& changes) {
    for (auto& [path, change] : changes) {
        if (is_git_shortcut(path) && !change.after.is_folder()) change.after = {};
    }
}

/// The content file while it is being filled.
class ContentWriter {
public:
    explicit ContentWriter(int folder) : file_(create_private_file(folder, content_name)) {}

    uint64_t size() const { return size_; }

    /// False if the source ended early.
    bool append(const Fd& source, Node& node, const std::string& path) {
        if (!Content{source.get(), 0, node.size}.copy_to(file_.get(), size_)) {
            if (errno != ENODATA) throw SystemError("keep", errno, path);
            check(ftruncate(file_.get(), static_cast<off_t>(size_)), "keep", path);
            return false;
        }
        node.stored_at = size_;
        size_ += node.size;
        return true;
    }

    void flush() const { check(fsync(file_.get()), "write the kept changes to the disk"); }

private:
    Fd file_;
    uint64_t size_ = 0;
};

}  // namespace

void KeptRun::create(int folder, RunSummary summary, Changes& changes, const OpenChangedFile& open_changed,
                     const Tree* host, Limit<Bytes> max_size) {
    ContentWriter content(folder);
    for (auto& [path, change] : changes) {
        if (change.after.is_file() && !change.is_left_out() &&
            !content.append(open_changed(path), change.after, path))
            throw SystemError("keep all of", ENODATA, path);
    }
    for (auto& [path, change] : changes) {
        const bool fits = !max_size || content.size() + change.before.size <= max_size->count;
        if (!change.before.is_file() || change.is_left_out() || !fits) continue;
        if (change.original) {
            content.append(memory_file(*change.original), change.before, path);
            continue;
        }
        const Fd file = host->open_file(path);
        if (!file) continue;  // its size and time must stand in for its bytes
        if (!content.append(file, change.before, path) || !host->inspect(path).looks_like(change.before))
            change.host_changed = true;
    }
    if (content.size() > 0) content.flush();
    summary.content_size = content.size();
    write_manifest(folder, summary, changes);
}

RunSummary KeptRun::read_summary(int folder) {
    constexpr uint64_t longest_summary = uint64_t{64} << 10;
    const Fd file = open_at(folder, manifest_name, O_RDONLY);
    struct stat status {};
    if (!file || fstat(file.get(), &status) < 0) throw SystemError("read the manifest", errno);
    RunSummary summary =
        decode_summary(Content{file.get(), 0, static_cast<uint64_t>(status.st_size)}.read(longest_summary));
    summary.is_half_applied = is_half_applied(folder);
    return summary;
}

bool KeptRun::is_half_applied(int folder) {
    return any_of(std::array{applying_name, Journal::file_name},
                  [&](const char* name) { return faccessat(folder, name, F_OK, 0) == 0; });
}

KeptRun::KeptRun(Fd folder, Use use) : folder_(std::move(folder)), is_lent_(use == Use::write_snapshot) {
    if (use != Use::read) check(retry_on_eintr([&] { return flock(folder_.get(), LOCK_EX); }), "lock them");
    // Opened first: an apply that finishes meanwhile removes it only after emptying the manifest.
    content_ = open_at(folder_.get(), content_name, O_RDONLY);
    const std::optional<std::string> manifest = read_file(folder_.get(), manifest_name, SIZE_MAX);
    if (!manifest) throw SystemError("read the manifest", errno);
    summary_ = decode_summary(*manifest);
    summary_.is_half_applied = is_half_applied(folder_.get());
    changes_ = decode_changes(*manifest);
    struct stat status {};
    if (!changes_.empty() && (fstat(content_.get(), &status) < 0 ||
                              static_cast<uint64_t>(status.st_size) != summary_.content_size))
        fail("the content file is missing or cut short");
    // What ended the scan, such as a limit on processes, may be over. Any finding now keeps the file held.
    TextParser parser;
    for (auto& [path, change] : changes_) {
        if (change.concerns.erase(Concern::scan_failed) == 0) continue;
        change.concerns.merge(scan_stored(parser, path, change));
        change.held = !change.concerns.empty();
    }
}

std::set<Concern> KeptRun::scan_stored(TextParser& parser, const std::string& path, const Change& change) {
    return scan_change(parser, path, change, content_of(path, change.before).value_or(Content()),
                       content_of(path, change.after).value_or(Content()), true);
}

std::optional<Content> KeptRun::content_of(const std::string& /*path*/, const Node& node) {
    if (!node.stored_at) return std::nullopt;
    return Content{content_.get(), *node.stored_at, node.size};
}

std::vector<std::string> KeptRun::relative_paths(const std::vector<std::string>& written) const {
    std::vector<std::string> paths;
    for (const std::string& text : written) {
        const Path path = summary_.workspace / text;
        if (text.empty() || !summary_.workspace.contains(path))
            fail("'{}' is not in the workspace {}; give paths as `agentbox changes list {}` shows them", text,
                 summary_.workspace, summary_.id);
        paths.emplace_back(path.below(summary_.workspace));
    }
    return paths;
}

KeptRun::Workspace KeptRun::open_workspace() const {
    // The paths had no symlink when the run was planned, so one in them now leads somewhere else.
    const auto open = [](const Path& path) {
        return open_without_symlinks(AT_FDCWD, path.str(), O_PATH | O_DIRECTORY);
    };
    Fd git_folder = summary_.git_folder ? open(*summary_.git_folder) : Fd();
    if (summary_.git_folder && !git_folder) return {};
    return {open(summary_.workspace), std::move(git_folder)};
}

std::vector<std::string> KeptRun::review_history(const Host& host) {
    const Workspace folders = open_workspace();
    if (!folders.top) return {};
    return hold_history(changes_, changes_, *this, summary_, folders.tree(), host);
}

ApplyOutcome KeptRun::apply(const ApplyRequest& request, const Host& host) {
    ApplyOutcome outcome{summary_.workspace};
    if (changes_.empty()) {
        unlinkat(folder_.get(), applying_name, 0);
        return outcome;
    }
    const Workspace folders = open_workspace();
    check(folders.top.get(), "open the workspace", summary_.workspace.str());
    const Tree workspace = folders.tree();
    Journal journal(workspace, folder_.get());

    // The hold on history is not stored, since it depends on what the host has by now.
    Changes reviewed = changes_;
    const auto choose = [&] { return select(without(reviewed, request.excluded), request.named); };
    outcome.history = hold_history(reviewed, choose().chosen, *this, summary_, workspace, host);
    outcome.selection = choose();
    Changes& chosen = outcome.selection.chosen;
    for (const std::string& path : request.unreviewed) {
        const bool is_gone = !changes_.contains(path) && request.named.empty();
        if (chosen.contains(path) || is_gone)
            outcome.conflicts.push_back(
                {path, "the sandbox has changed it since the diff; read the diff again"});
    }
    for (const auto& [path, change] : chosen) {
        // No mask covers the new path, so a living sandbox would come to see the real values there.
        if (is_lent_ && change.mask_source)
            outcome.conflicts.push_back(
                {path, "it is a moved mask; stop the sandbox with --keep, then release it"});
    }
    if (chosen.empty() || !outcome.conflicts.empty()) return outcome;
    const Changes asked = chosen;
    drop_git_shortcuts(chosen);

    Sources sources(host, summary_.workspace, summary_.project);
    Reconciler reconciler(chosen, request.named, *this, workspace, sources);
    try {
        reconciler.substitute(summary_, host);
        outcome.parted = find_parted(chosen, workspace);
        create_private_file(folder_.get(), applying_name);
        outcome.conflicts = reconciler.apply(journal);
    } catch (const Error& error) {
        fail("{}; nothing is lost: mend that, then finish with `agentbox changes apply {}`", error.what(),
             summary_.id);
    }
    if (outcome.conflicts.empty()) {
        outcome.merged = std::move(reconciler.merged);
        outcome.passed_over = std::move(reconciler.passed_over);
        forget(outcome, asked, sources);
    }
    if (outcome.conflicts.empty() || !summary_.is_half_applied) unlinkat(folder_.get(), applying_name, 0);
    return outcome;
}

/// What was passed over stays kept, unless nobody would come back for it.
void KeptRun::forget(const ApplyOutcome& outcome, const Changes& asked, Sources& sources) {
    for (const auto& [path, change] : asked) {
        if (outcome.selection.chosen.contains(path) || (!is_lent_ && is_disposable(path, change, sources)))
            changes_.erase(path);
    }
    if (changes_.empty()) summary_.content_size = 0;
    write_manifest(folder_.get(), summary_, changes_);
    if (changes_.empty()) unlinkat(folder_.get(), content_name, 0);
}

void KeptRun::clean_up_workspace() {
    const Workspace folders = open_workspace();
    if (!folders.top) return;
    const Tree workspace = folders.tree();
    Journal(workspace, folder_.get()).settle();
}

}  // namespace agentbox
