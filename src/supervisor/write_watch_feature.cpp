// A mount protects only what exists at the start. After a run with writable host folders, this reports
// what was written that the host would execute.

#include <ctime>
#include <deque>
#include <set>

#include "plan/host_executed.hpp"
#include "supervisor/feature.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t most_folders = 5000;
constexpr size_t most_notices = 10;

class WriteWatch final : public Feature {
public:
    void prepare(const Plan& plan) override {
        watched_ = plan.watched;
        tops_ = plan.writable;
        // A lasting HOME is never the host's to run.
        std::erase_if(tops_, [&](const Path& top) { return contains(plan.own_folders, top); });
        covered_.clear();
        for (const Mount& mount : plan.mounts) {
            if (mount.kind == MountKind::protect || mount.kind == MountKind::mask)
                covered_.insert(mount.source);
        }
        project_ = plan.workspace.host_path;
        clock_gettime(CLOCK_REALTIME_COARSE, &start_);  // the clock of file times
    }

    void finish(Result& result) override {
        for (const Path& path : watched_) report_if_written(path);
        for (const Path& top : tops_) {
            if (!search(top))
                result.findings.add(
                    {"unsearched", fmt::format("{}: more than {} folders", top, most_folders)});
        }
        size_t count = 0;
        for (const Path& path : written_) {
            const std::string name(project_.contains(path) ? path.below(project_) : path.str());
            result.findings.add({"host_executed", name});
            if (++count > most_notices) continue;
            notice(
                fmt::format("the command wrote {}, which programs on the host may execute; review it", name));
        }
        if (count > most_notices)
            notice(fmt::format("and {} more such files; --json lists them", count - most_notices));
    }

private:
    /// A command can set a file's other times, but not this one.
    void report_if_written(const Path& path) {
        struct stat status {};
        if (lstat(path.c_str(), &status) < 0) return;
        if (std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) <
            std::pair(start_.tv_sec, start_.tv_nsec))
            return;
        written_.insert(path);
    }

    /// Breadth first, so that what lies near the top is always seen. False if it gave up.
    bool search(const Path& top) {
        std::deque<Path> pending{top};
        for (size_t opened = 0; !pending.empty(); ++opened, pending.pop_front()) {
            if (opened == most_folders) return false;
            const Path& folder = pending.front();
            const Fd dir = open_without_symlinks(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY | O_NONBLOCK);
            if (!dir && errno == EACCES) report_if_written(folder);  // closed to keep us out, perhaps
            if (!dir) continue;
            const std::vector<DirEntry> entries = list_directory(dir.get());
            const auto holds = [&](std::string_view name) {
                return any_of(entries, [&](const DirEntry& entry) { return entry.name == name; });
            };
            // Git takes any folder with these for a repository, and obeys its configuration.
            const bool is_git_folder = holds("HEAD") && (holds("objects") || holds("commondir"));
            const bool is_within_git = folder.str().find("/.git") != std::string::npos && is_git_folder;
            for (const DirEntry& entry : entries) {
                const Path path = folder / entry.name;
                if (covered_.contains(path)) continue;
                const bool is_executed = is_host_executed(path.below(top)) ||
                                         (is_git_folder && contains(host_executed_git_names(), entry.name));
                if (entry.kind != FileKind::directory) {
                    if (is_executed && !entry.name.ends_with(".sample")) report_if_written(path);
                } else if (entry.name != "node_modules" && !(is_within_git && is_history(entry.name))) {
                    pending.push_back(path);
                }
            }
        }
        return true;
    }

    static bool is_history(std::string_view name) {
        return name == "objects" || name == "refs" || name == "logs" || name == "lfs";
    }

    std::vector<Path> watched_;
    std::vector<Path> tops_;
    std::set<Path> covered_;
    std::set<Path> written_;
    Path project_;
    timespec start_{};
};

}  // namespace

std::unique_ptr<Feature> make_write_watch_feature() {
    return std::make_unique<WriteWatch>();
}

}  // namespace agentbox
