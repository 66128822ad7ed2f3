#include "covers/authorship.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <array>

#include "sys/processes.hpp"
#include "sys/text.hpp"
#include "workspace/compare.hpp"

namespace agentbox {
namespace {

/// Others, such as tmpfs and FUSE, may take a write without counting a dirty page.
bool counts_dirty_pages(const Path& file) {
    constexpr std::array<uint64_t, 4> types{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                            F2FS_SUPER_MAGIC};
    struct statfs status {};
    return statfs(file.c_str(), &status) == 0 && contains(types, static_cast<uint64_t>(status.f_type));
}

}  // namespace

/// A process's counts include the children that it has waited for. Init and the reapers do not show theirs.
Authorship::Sample Authorship::count() {
    Sample sample{.is_whole = true};
    std::set<pid_t> ours{getpid()};
    for (const ProcessEntry& process : descendants_of(getpid())) {
        const bool is_below_ours = ours.contains(process.parent);
        if (process.parent == getpid() ||
            (is_below_ours && read_process_file(process.pid, "comm").starts_with("agentbox-"))) {
            ours.insert(process.pid);
            continue;
        }
        if (is_below_ours) sample.roots.insert(process.pid);
        const std::string counts = read_process_file(process.pid, "io");
        const auto bytes = keyed_number(counts, "wchar:");
        sample.is_whole &= bytes.has_value();
        sample.bytes += bytes.value_or(0);
        sample.disk_bytes += keyed_number(counts, "write_bytes:").value_or(0);
    }
    sample.time = std::chrono::system_clock::now();
    return sample;
}

Authorship::Authorship(const FileView& files, bool has_guest) : files_(files), samples_{count()} {
    // By the clock of file times, so that a file of the same tick does not seem older.
    samples_.front().time = coarse_now();
    if (!has_guest) background_ = samples_.front().roots;
}

bool Authorship::take_sample() {
    constexpr size_t most_samples = 256;
    constexpr int most_tries = 4;
    Sample sample;
    for (int tries = 0; tries < most_tries && !sample.is_whole; ++tries) sample = count();
    is_current_ = sample.is_whole;
    if (is_current_) samples_.push_front(std::move(sample));
    if (samples_.size() > most_samples) samples_.pop_back();
    return is_current_;
}

/// Where files can share their blocks, `cp .env.example .env` writes nothing.
bool Authorship::has_twin(const Path& file, uint64_t size) const {
    return any_of(files_.list(file.parent()), [&](const DirEntry& entry) {
        const Path other = file.parent() / entry.name;
        return other != file && entry.name.starts_with(std::string(file.name()) + '.') &&
               files_.info(other).size == size && files_.read(other) == files_.read(file);
    });
}

bool Authorship::is_hosts(const Path& file, uint64_t size) const {
    const Sample& latest = samples_.front();
    const bool is_running = !std::ranges::includes(background_, latest.roots);
    struct statx status {};
    if (!is_current_ || !is_running || size == 0 ||
        statx(AT_FDCWD, file.c_str(), AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_BTIME | STATX_MTIME, &status) <
            0 ||
        !S_ISREG(status.stx_mode))
        return false;
    // It may have been written some time ago under another name, so the counts start from then.
    const bool has_birth = (status.stx_mask & STATX_BTIME) != 0;
    const statx_timestamp& time = has_birth ? status.stx_btime : status.stx_mtime;
    const FileTime born(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
    for (auto sample = samples_.begin() + 1; sample != samples_.end(); ++sample) {
        if (!sample->is_whole || !std::ranges::includes(latest.roots, sample->roots)) return false;
        if (sample->time > born) continue;
        const bool wrote_too_little =
            latest.bytes - sample->bytes < size ||
            (has_birth && counts_dirty_pages(file) && latest.disk_bytes - sample->disk_bytes < size);
        return wrote_too_little && !has_twin(file, size);
    }
    return false;
}

}  // namespace agentbox
