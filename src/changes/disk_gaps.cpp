#include "changes/disk_gaps.hpp"

#include <sys/statvfs.h>

#include <thread>

#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr auto clock_tick = 20ms;  // by which file times may lag

/// The least that one CPU needs, even with fallocate, which copies nothing.
std::chrono::nanoseconds time_to_fill(uint64_t bytes) {
    constexpr uint64_t bytes_a_nanosecond = 10;
    return std::chrono::nanoseconds(bytes / bytes_a_nanosecond);
}

}  // namespace

void DiskGaps::look() {
    constexpr unsigned most_writers = 8;  // more only wait for the allocator's locks
    static const unsigned writers = std::clamp(std::thread::hardware_concurrency(), 1U, most_writers);
    const FileTime before = std::chrono::system_clock::now();
    struct statvfs status {};
    const uint64_t room = fstatvfs(scratch_, &status) == 0 ? status.f_bfree * status.f_frsize : 0;
    const FileTime now = std::chrono::system_clock::now();
    if (room_ && now - looked_ >= time_to_fill(std::min(*room_, room)) / writers) {
        if (gaps_.empty() || gaps_.back().second < looked_) gaps_.emplace_back(looked_, now);
        gaps_.back().second = now;
    }
    looked_ = before;
    room_ = room;
    least_room_ = std::min(least_room_, room);
    next_look_ = Clock::now() + std::clamp<Clock::duration>(time_to_fill(room) / writers / 3, 5ms, 200ms);
}

std::optional<std::string> DiskGaps::find_suspect(const Changes& changes, const Usage& usage) const {
    if (std::chrono::duration<double, std::milli>(usage.cpu_ms) < time_to_fill(least_room_))
        return std::nullopt;
    const auto page_size = static_cast<uint64_t>(getpagesize());
    for (const auto& [path, change] : changes) {
        const Node& file = change.after;
        // Only what replaces a file can cost the host anything. A database grows by whole pages.
        const bool grew_by_pages = change.before.size % page_size == 0 && change.before.size <= file.size;
        if (!file.is_file() || !change.before.is_file() || file.size % page_size != 0 || grew_by_pages)
            continue;
        const auto holds_its_write = [&](const std::pair<FileTime, FileTime>& gap) {
            return file.modified < began_ - clock_tick ||
                   (gap.first - clock_tick <= file.modified && file.modified <= gap.second);
        };
        if (any_of(gaps_, holds_its_write)) return path;
    }
    return std::nullopt;
}

}  // namespace agentbox
