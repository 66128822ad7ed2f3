#include "quarantine/folder_watch.hpp"

#include <sys/inotify.h>

#include <array>
#include <cstring>

#include "core/base/error.hpp"
#include "plan/survey.hpp"
#include "sys/background_close.hpp"

namespace agentbox {
namespace {

constexpr size_t most_folders = 4096;
// A build writes thousands of files a second, and need not wake us for each.
constexpr auto between_reads = std::chrono::milliseconds(2);

}  // namespace

FolderWatch::FolderWatch(const FileView& files, const std::vector<Path>& folders)
    : files_(files), events_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
    for (size_t i = 0; events_ && i < std::min(folders.size(), most_folders); ++i) add(folders[i]);
}

FolderWatch::~FolderWatch() {
    const BackgroundClose unwaited(std::move(events_));  // closing it ourselves takes some 15 ms
}

bool FolderWatch::add(const Path& folder) {
    if (folders_.size() == most_folders) return false;
    const int watch = inotify_add_watch(events_.get(), folder.c_str(),
                                        IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_ONLYDIR | IN_DONT_FOLLOW);
    // A folder that has moved keeps its number.
    return watch >= 0 && std::exchange(folders_[watch], folder) != folder;
}

/// A new folder may have entries before it has a watch.
void FolderWatch::note(const Path& path, bool is_folder, std::vector<Path>& changed) {
    changed.push_back(path);
    if (!is_folder || path.name() == ".git" || is_dependency_folder(path.name()) || !add(path)) return;
    for (const DirEntry& entry : files_.list(path))
        note(path / entry.name, entry.kind == FileKind::directory, changed);
}

std::vector<Path> FolderWatch::read_events() {
    std::vector<Path> changed;
    std::array<char, size_t{64} << 10> bytes;
    const ssize_t size = read(events_.get(), bytes.data(), bytes.size());
    for (ssize_t at = 0; at < size;) {
        inotify_event event;
        std::memcpy(&event, &bytes[at], sizeof event);
        const auto folder = folders_.find(event.wd);
        try {
            if (folder != folders_.end() && event.len > 0)
                note(folder->second / &bytes[at + sizeof event], (event.mask & IN_ISDIR) != 0, changed);
        } catch (const Error&) {
            // The timer's search meets the same folder, and reports it.
        }
        if ((event.mask & IN_IGNORED) != 0) folders_.erase(event.wd);
        at += static_cast<ssize_t>(sizeof event + event.len);
    }
    return changed;
}

void FolderWatch::watch(Poller& poller, const std::function<void(const std::vector<Path>&)>& on_change) {
    if (Clock::now() < next_read_) return poller.at(next_read_, [] {});
    poller.on_readable(events_.get(), [this, on_change] {
        next_read_ = Clock::now() + between_reads;
        on_change(read_events());
    });
}

}  // namespace agentbox
