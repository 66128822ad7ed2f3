#include "workspace/kept_run.hpp"

#include <sys/file.h>

#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr const char* manifest_name = "manifest";
constexpr const char* next_manifest_name = "manifest.next";
constexpr const char* content_name = "content";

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

constexpr const char* git_index = ".git/index";

/// Even `git status` rewrites the index, on both sides. That alone must not block the real changes.
bool only_git_index_conflicts(const ApplyOutcome& outcome) {
    const auto is_other_git_change = [](const Changes::value_type& entry) {
        return entry.first.starts_with(".git/") && entry.first != git_index;
    };
    return outcome.conflicts.size() == 1 && outcome.conflicts.front().path == git_index &&
           !any_of(outcome.selection.chosen, is_other_git_change);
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

std::vector<std::string> describe_outcome(const ApplyOutcome& outcome, const std::string& id) {
    if (!outcome.conflicts.empty()) return describe_conflicts(outcome.conflicts);
    std::vector<std::string> lines = describe_holds(outcome.selection.held);
    if (any_of(outcome.selection.held, [](const auto& held) { return !is_left_out(held.second); }))
        lines.push_back(fmt::format("to release a held file, name it: agentbox changes apply {} PATH", id));
    if (outcome.left_git_index)
        lines.emplace_back("left .git/index as it is, since the host has changed it too");
    return lines;
}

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
    return decode_summary(
        Content{file.get(), 0, static_cast<uint64_t>(status.st_size)}.read(longest_summary));
}

KeptRun::KeptRun(Fd folder, Use use) : folder_(std::move(folder)) {
    if (use == Use::write) check(retry_on_eintr([&] { return flock(folder_.get(), LOCK_EX); }), "lock them");
    // Opened first: an apply that finishes meanwhile removes it only after emptying the manifest.
    content_ = open_at(folder_.get(), content_name, O_RDONLY);
    const std::optional<std::string> manifest = read_file(folder_.get(), manifest_name, SIZE_MAX);
    if (!manifest) throw SystemError("read the manifest", errno);
    summary_ = decode_summary(*manifest);
    changes_ = decode_changes(*manifest);
    struct stat status {};
    if (!changes_.empty() && (fstat(content_.get(), &status) < 0 ||
                              static_cast<uint64_t>(status.st_size) != summary_.content_size))
        fail("the content file is missing or cut short");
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

Fd KeptRun::open_workspace() const {
    // The path had no symlink when the run was planned, so one in it now leads somewhere else.
    return open_without_symlinks(AT_FDCWD, summary_.workspace.str(), O_PATH | O_DIRECTORY);
}

ApplyOutcome KeptRun::apply(const std::vector<std::string>& named) {
    if (changes_.empty()) return {summary_.workspace};
    ApplyOutcome outcome{summary_.workspace, select(changes_, named)};
    const Fd top = open_workspace();
    check(top.get(), "open the workspace", summary_.workspace.str());
    const Tree workspace(top.get());
    Journal journal(workspace, folder_.get());
    try {
        outcome.conflicts = apply_changes(outcome.selection.chosen, *this, workspace, journal);
        if (named.empty() && only_git_index_conflicts(outcome)) {
            outcome.left_git_index = true;
            outcome.selection.chosen.erase(git_index);
            outcome.conflicts = apply_changes(outcome.selection.chosen, *this, workspace, journal);
        }
    } catch (const Error& error) {
        fail("{}; nothing is lost: mend that, then finish with `agentbox changes apply {}`", error.what(),
             summary_.id);
    }
    if (!outcome.conflicts.empty() || outcome.selection.chosen.empty()) return outcome;

    for (const auto& [path, change] : outcome.selection.chosen) changes_.erase(path);
    if (changes_.empty()) summary_.content_size = 0;
    write_manifest(folder_.get(), summary_, changes_);
    if (changes_.empty()) unlinkat(folder_.get(), content_name, 0);
    return outcome;
}

void KeptRun::clean_up_workspace() {
    const Fd top = open_workspace();
    if (!top) return;
    const Tree workspace(top.get());
    Journal(workspace, folder_.get()).settle();
}

}  // namespace agentbox
