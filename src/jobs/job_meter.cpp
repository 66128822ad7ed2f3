#include "jobs/job_meter.hpp"

#include <ctime>

#include "jobs/sessions.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// By parents, and by the session too, since under gVisor a reaper adopts no orphans.
std::vector<pid_t> search_for_members(pid_t reaper) {
    std::vector<pid_t> members{reaper};
    std::multimap<pid_t, pid_t> children;
    const Fd processes = open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY);
    for (const DirEntry& entry : list_directory(processes.get())) {
        const auto pid = static_cast<pid_t>(parse_unsigned(entry.name).value_or(0));
        const auto stat = pid > 1 && pid != reaper ? stat_of(pid) : std::nullopt;
        if (stat) children.emplace(getsid(pid) == reaper ? reaper : stat->parent, pid);
    }
    for (size_t next = 0; next < members.size(); ++next) {
        while (const auto child = children.extract(members[next])) members.push_back(child.mapped());
    }
    members.erase(members.begin());
    return members;
}

std::vector<pid_t> members_of(pid_t reaper) {
    // The sandbox's /proc hides a reaper, with its list of children, even from init.
    if (getpid() == 1 || !kernel_has_subreapers()) return search_for_members(reaper);
    std::vector<pid_t> members;
    for (const ProcessEntry& process : descendants_of(reaper)) members.push_back(process.pid);
    return members;
}

uint64_t own_microseconds(pid_t pid) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0) return 0;
    return time.tv_sec * std::micro::den + time.tv_nsec / 1000;
}

uint64_t reaped_microseconds(pid_t pid) {
    const auto stat = stat_of(pid);
    return stat ? stat->reaped_ticks * (std::micro::den / sysconf(_SC_CLK_TCK)) : 0;
}

uint64_t bytes_at(std::string_view text, std::string_view key) {
    return keyed_number(text, key).value_or(0) * 1024;
}

/// Pages of files do not count, since the kernel can drop them. gVisor does not tell them apart.
uint64_t memory_in(std::string_view status) {
    const uint64_t resident = bytes_at(status, "VmRSS:");
    return resident - std::min(resident, bytes_at(status, "RssFile:")) + bytes_at(status, "VmSwap:");
}

}  // namespace

void JobMeter::look() {
    const uint64_t reapers_reaped = reaped_microseconds(reaper_);
    const std::map<pid_t, uint64_t> own_before = std::exchange(own_microseconds_, {});
    members_ = members_of(reaper_);
    memory_ = threads_ = live_microseconds_ = 0;
    for (const pid_t pid : members_) {
        const uint64_t own = own_microseconds_[pid] = own_microseconds(pid);
        const auto before = own_before.find(pid);
        seen_microseconds_ += before == own_before.end() ? own : own - std::min(own, before->second);
        live_microseconds_ += own + reaped_microseconds(pid);
        const std::string status = read_process_file(pid, "status");
        memory_ += memory_in(status);
        threads_ += keyed_number(status, "Threads:").value_or(0);
        largest_process_bytes =
            std::max({largest_process_bytes, bytes_at(status, "VmHWM:"), bytes_at(status, "VmRSS:")});
        polled.file_bytes = std::max(polled.file_bytes, bytes_at(status, "RssFile:"));
    }
    cpu_microseconds = std::max({cpu_microseconds, reapers_reaped + live_microseconds_, seen_microseconds_});
    polled.memory_bytes = std::max(polled.memory_bytes, memory_);
}

uint64_t JobMeter::exact_memory() const {
    if (members_.size() < 2) return memory_;
    uint64_t total = 0;
    for (const pid_t pid : members_) {
        const std::string shares = read_process_file(pid, "smaps_rollup");
        total += shares.empty() ? memory_in(read_process_file(pid, "status"))
                                : bytes_at(shares, "Pss_Anon:") + bytes_at(shares, "Pss_Shmem:") +
                                      bytes_at(shares, "SwapPss:");
    }
    return total;
}

}  // namespace agentbox
