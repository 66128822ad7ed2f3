// A mount protects only what exists at the start, and only until the host replaces it. After a run with
// writable host folders, this reports what the mounts could not prevent.

#include <ctime>
#include <deque>
#include <set>

#include "plan/host_executed.hpp"
#include "supervisor/feature.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::string_view_literals;

constexpr size_t most_folders = 5000;
constexpr size_t most_notices = 10;
constexpr std::string_view git_history_folders[] = {"objects", "refs", "logs", "lfs"};

std::optional<struct stat> status_of(const Path& path) {
    struct stat status {};
    return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

/// Whether git's index holds the empty blob under `name`. An entry is the hash, the name's length, the name.
bool is_staged_empty(std::string_view index, std::string_view name) {
    constexpr auto empty_blob =
        "\xe6\x9d\xe2\x9b\xb2\xd1\xd6\x43\x4b\x8b\x29\xae\x77\x5a\xd8\xc2\xe4\x8c\x53\x91\0"sv;
    return index.find(fmt::format("{}{}{}{}", empty_blob, static_cast<char>(name.size()), name, '\0')) !=
           std::string_view::npos;
}

class WriteWatch final : public Feature {
public:
    void prepare(const Plan& plan) override {
        watched_ = plan.watched;
        tops_ = plan.writable;
        // A lasting HOME is never the host's to run.
        std::erase_if(tops_, [&](const Path& top) { return contains(plan.own_folders, top); });
        covered_.clear();
        for (const Mount& mount : plan.mounts) {
            const bool is_cover = mount.kind == MountKind::protect || mount.kind == MountKind::mask;
            const auto status =
                is_cover && is_writable(mount.source) ? status_of(mount.source) : std::nullopt;
            if (status) covered_[mount.source] = status->st_ino;
        }
        workspace_ = plan.workspace;
        clock_gettime(CLOCK_REALTIME_COARSE, &start_);  // the clock of file times
    }

    void finish(Result& result) override {
        if (tops_.empty()) return;
        result_ = &result;
        for (const auto& [path, inode] : covered_) {
            const auto status = status_of(path);
            if (status && status->st_ino == inode) continue;
            report("uncovered", path,
                   "the host replaced {} during the run, which left it open to the command; review it");
        }
        for (const Path& path : watched_) report_if_written(path);
        for (const Path& top : tops_) search(top);
        report_emptied_in_git();
        if (reported_.size() > most_notices)
            notice(fmt::format("and {} more such files; --json lists them", reported_.size() - most_notices));
    }

private:
    bool is_writable(const Path& path) const {
        return any_of(tops_, [&](const Path& top) { return top.contains(path); });
    }

    /// A command can set a file's other times, but not this one.
    bool has_changed(const Path& path) const {
        const auto status = status_of(path);
        return status && std::pair(status->st_ctim.tv_sec, status->st_ctim.tv_nsec) >=
                             std::pair(start_.tv_sec, start_.tv_nsec);
    }

    void report(const std::string& kind, const Path& path, fmt::format_string<const std::string&> message,
                bool aloud = true) {
        if (!reported_.insert(path).second) return;
        const Path& project = workspace_.host_path;
        const std::string name(project.contains(path) && path != project ? path.below(project) : path.str());
        result_->findings.add({kind, name});
        if (aloud && reported_.size() <= most_notices) notice(fmt::format(message, name));
    }

    void report_if_written(const Path& path) {
        if (has_changed(path))
            report("host_executed", path,
                   "the command wrote {}, which programs on the host may execute; review it");
    }

    /// To git inside, a masked file that it tracks looks emptied.
    void report_emptied_in_git() {
        const Path index_file = workspace_.host_path / ".git/index";
        if (workspace_.masked.empty() || !has_changed(index_file)) return;
        const Fd file = open_without_symlinks(AT_FDCWD, index_file.str(), O_RDONLY | O_NONBLOCK);
        const std::string index = read_all(file.get()).value_or("");
        for (const Path& path : workspace_.masked) {
            const auto status = status_of(path);
            if (!status || status->st_size == 0 || !is_staged_empty(index, path.below(workspace_.host_path)))
                continue;
            report(
                "mask_staged", path,
                "git inside recorded the masked {0} as empty; restore it in git, and show it with --ro {0}");
        }
    }

    /// Breadth first, so that what lies near the top is always seen.
    void search(const Path& top) {
        // The host's git enters a repository anywhere in the tree once the index lists it.
        const bool index_changed = has_changed(top / ".git/index");
        std::deque<Path> pending{top};
        for (size_t opened = 0; !pending.empty(); ++opened, pending.pop_front()) {
            if (opened == most_folders) {
                return report("unsearched", top, "{} has too many folders to search them all for new hooks",
                              index_changed);
            }
            for (Path& folder : inspect(pending.front(), top)) {
                if (folder.name() != "node_modules" || index_changed || has_changed(folder))
                    pending.push_back(std::move(folder));
            }
        }
    }

    /// Returns the subfolders that are worth a look.
    std::vector<Path> inspect(const Path& folder, const Path& top) {
        const Fd dir = open_without_symlinks(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY | O_NONBLOCK);
        if (!dir) {
            if (errno == EACCES && has_changed(folder))
                report("unsearched", folder, "the command closed {}, so it was not searched for new hooks");
            return {};
        }
        const std::vector<DirEntry> entries = list_directory(dir.get());
        const auto holds = [&](std::string_view name) {
            return any_of(entries, [&](const DirEntry& entry) { return entry.name == name; });
        };
        // Git takes any folder with these for a repository, and obeys its configuration.
        const bool is_git_folder = holds("HEAD") && (holds("objects") || holds("commondir"));
        std::vector<Path> subfolders;
        for (const DirEntry& entry : entries) {
            if (entry.kind == FileKind::directory && is_git_folder &&
                contains(git_history_folders, entry.name))
                continue;
            Path path = folder / entry.name;
            if (covered_.contains(path)) continue;
            if (entry.kind == FileKind::directory) {
                subfolders.push_back(std::move(path));
            } else if (!entry.name.ends_with(".sample") &&
                       (is_host_executed(path.below(top)) ||
                        (is_git_folder && contains(host_executed_git_names(), entry.name)))) {
                report_if_written(path);
            }
        }
        return subfolders;
    }

    WorkspacePlan workspace_;
    std::vector<Path> watched_;
    std::vector<Path> tops_;
    std::map<Path, ino_t> covered_;
    timespec start_{};
    Result* result_ = nullptr;
    std::set<Path> reported_;
};

}  // namespace

std::unique_ptr<Feature> make_write_watch_feature() {
    return std::make_unique<WriteWatch>();
}

}  // namespace agentbox
