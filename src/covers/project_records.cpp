#include <sys/file.h>

#include "audit/folder.hpp"
#include "core/base/error.hpp"
#include "covers/covers.hpp"
#include "plan/write_log.hpp"
#include "sys/text.hpp"
#include "workspace/compare.hpp"

namespace agentbox {
namespace {

Fd create(const Path& file, int flags) {
    const auto open = [&] {
        return open_at(AT_FDCWD, file.str(), flags | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    };
    Fd opened = open();
    if (!opened && errno == ENOENT) {
        make_private_directories(file.parent());
        opened = open();
    }
    check(opened.get(), "create", file.str());
    return opened;
}

void replace(const Path& file, std::string_view content, const std::string& id) {
    const Path staged(fmt::format("{}.{}", file, id));
    if (try_write_all(create(staged, O_WRONLY | O_TRUNC).get(), content) &&
        rename(staged.c_str(), file.c_str()) == 0)
        return;
    const int error = errno;
    unlink(staged.c_str());
    throw SystemError("write", error, file.str());
}

/// One run's part in a folder's write log. Each run holds a shared lock, so the last one out can tell. If
/// that one is killed, the folder counts as open until the next run has ended.
class OpenFolder {
public:
    OpenFolder(const Path& log, FileTime start) : log_(create(log, O_RDWR | O_APPEND)) {
        check(retry_on_eintr([&] { return flock(log_.get(), LOCK_SH); }), "lock", log.str());
        const bool is_new = lseek(log_.get(), 0, SEEK_END) == 0;
        if (!try_write_all(log_.get(),
                           std::string(is_new ? write_log::header : "") + write_log::line(true, start)))
            throw SystemError("write", errno, log.str());
    }
    OpenFolder(OpenFolder&&) = default;

    ~OpenFolder() {
        if (!log_) return;
        if (flock(log_.get(), LOCK_EX | LOCK_NB) == 0) note_closed();
        flock(log_.get(), LOCK_UN);  // closing would not do, while a watchdog has a copy of the descriptor
    }

private:
    void note_closed() const {
        // A long log becomes one stretch of time, from its first line on.
        constexpr off_t longest = off_t{1} << 20;
        const auto first_end =
            static_cast<off_t>(write_log::header.size() + write_log::line(true, coarse_now()).size());
        if (lseek(log_.get(), 0, SEEK_END) > longest && ftruncate(log_.get(), first_end) < 0) return;
        try_write_all(log_.get(), write_log::line(false, std::chrono::system_clock::now()));
    }

    Fd log_;
};

class ProjectRecords final : public Observer {
public:
    ProjectRecords(const Host& host, bool is_strict) : host_(host), is_strict_(is_strict) {}

    void prepare(const Plan& plan) override {
        open_folders_.clear();
        try {
            // They lie beside the log, and like it never in another user's home, as under `sudo -E`.
            if (!plan.records.empty() || !plan.writable.empty()) audit::LogFolder::for_writing(host_);
            for (const auto& [file, content] : plan.records) replace(file, content, plan.id);
            // A pointer that the user has only just made must not look like this run's work.
            const FileTime start =
                plan.follows_pointers && !plan.writable.empty() ? mark_start_of_run() : coarse_now();
            for (const Path& folder : plan.writable) {
                if (!contains(plan.own_folders, folder))
                    open_folders_.emplace_back(write_log::path_for(host_, host_.files->info(folder)), start);
            }
        } catch (const Error& error) {
            if (plan.writable.empty()) return;
            gap_ = fmt::format(
                "project: a later run may trust git's index and pointers as this one leaves them: {}",
                error.what());
            if (is_strict_) fail("--strict refuses a degraded sandbox: {}", *gap_);
        }
    }

    void report(Result& result) override {
        if (gap_ && !contains(result.degraded, *gap_)) result.degraded.push_back(*gap_);
    }

private:
    const Host& host_;
    bool is_strict_;
    std::vector<OpenFolder> open_folders_;
    std::optional<std::string> gap_;
};

}  // namespace

std::unique_ptr<Observer> make_project_records(const Policy& policy, const Host& host) {
    return std::make_unique<ProjectRecords>(host, policy.strict);
}

}  // namespace agentbox
