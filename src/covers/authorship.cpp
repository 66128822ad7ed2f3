#include "covers/authorship.hpp"

#include "sys/processes.hpp"
#include "sys/text.hpp"
#include "workspace/compare.hpp"

namespace agentbox {

/// A process's count includes the children that it has waited for. Init and the reapers do not show theirs.
Authorship::Sample Authorship::count() {
    // By the clock of file times, so that a file of the same tick does not seem older.
    Sample sample{coarse_now()};
    std::set<pid_t> ours{getpid()};
    uint64_t bytes = 0;
    for (const ProcessEntry& process : descendants_of(getpid())) {
        const bool is_below_ours = ours.contains(process.parent);
        if (process.parent == getpid() ||
            (is_below_ours && read_process_file(process.pid, "comm").starts_with("agentbox-"))) {
            ours.insert(process.pid);
            continue;
        }
        if (is_below_ours) sample.roots.insert(process.pid);
        const auto written = keyed_number(read_process_file(process.pid, "io"), "wchar:");
        if (!written) return sample;
        bytes += *written;
    }
    sample.bytes = bytes;
    return sample;
}

Authorship::Authorship() : samples_{count()}, background_(samples_.front().roots) {}

bool Authorship::take_sample() {
    Sample sample = count();
    if (!sample.bytes || sample.bytes != count().bytes) return false;
    constexpr size_t most_samples = 32;
    samples_.push_front(std::move(sample));
    if (samples_.size() > most_samples) samples_.pop_back();
    return true;
}

bool Authorship::is_hosts(const Path& file, uint64_t size) const {
    const Sample& latest = samples_.front();
    const bool is_running = !std::ranges::includes(background_, latest.roots);
    struct stat status {};
    if (!is_running || !latest.bytes || lstat(file.c_str(), &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    const FileTime written(std::chrono::seconds(status.st_mtim.tv_sec) +
                           std::chrono::nanoseconds(status.st_mtim.tv_nsec));
    // It may have been written some time ago under another name, so the count starts from then.
    for (auto sample = samples_.begin() + 1; sample != samples_.end(); ++sample) {
        if (!sample->bytes || !std::ranges::includes(latest.roots, sample->roots)) return false;
        if (sample->time <= written) return *latest.bytes - *sample->bytes < size;
    }
    return false;
}

}  // namespace agentbox
