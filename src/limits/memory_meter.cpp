#include "limits/memory_meter.hpp"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

uint64_t sum_of_kilobytes(std::string_view text, std::initializer_list<std::string_view> keys) {
    uint64_t total = 0;
    for (const std::string_view key : keys) total += keyed_number(text, key).value_or(0) * 1024;
    return total;
}

struct LiveThread {
    pid_t id = 0;
    std::string status;
};

/// A process whose first thread has ended shows its memory only through the others.
LiveThread find_live_thread(const ProcessEntry& process) {
    for (const pid_t thread : process.threads) {
        std::string status = read_process_file(thread, "status");
        if (keyed_number(status, "VmRSS:")) return {thread, std::move(status)};
    }
    return {};
}

uint64_t resident(const LiveThread& thread) {
    return sum_of_kilobytes(thread.status, {"RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:"});
}

struct Mapping {
    ino_t inode;
    uint64_t end;  ///< within the object
};

/// From a line of maps: range, rights, offset, device, inode, name.
std::optional<Mapping> as_uncounted_shared(std::string_view line, const NamelessFiles& counted) {
    const auto fields = split(line, ' ');
    if (fields.size() < 6) return std::nullopt;
    const ino_t inode = parse_unsigned(fields[4]).value_or(0);
    const bool is_anonymous =
        (fields[5] == "/dev/zero" && fields[1].ends_with('s')) || fields[5].starts_with("[anon_shmem:");
    if (!is_anonymous && (!fields[5].starts_with("/memfd:") || counted.in_memory.contains(inode)))
        return std::nullopt;
    const auto hex = [](std::string_view text) { return parse_unsigned(text, 16).value_or(0); };
    const auto range = split(fields[0], '-');
    return Mapping{inode, hex(fields[2]) + hex(range.back()) - hex(range.front())};
}

uint64_t resident_shared(pid_t thread, const NamelessFiles& counted) {
    const std::string maps = read_process_file(thread, "smaps");
    uint64_t total = 0;
    bool counts = false;
    for (const std::string_view line : split(maps, '\n')) {
        if (line.starts_with("Pss:") && counts) total += sum_of_kilobytes(line, {"Pss:"});
        if (std::isupper(line[0]) == 0) counts = as_uncounted_shared(line, counted).has_value();
    }
    return total;
}

/// Those of the children that it has waited for, and its own if `with_own`.
uint64_t minor_faults(pid_t pid, bool with_own) {
    const std::string text = read_process_file(pid, "stat");
    const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
    constexpr size_t own = 7;
    const auto number = [&](size_t at) {
        return at < fields.size() ? parse_unsigned(fields[at]).value_or(0) : 0;
    };
    return number(own + 1) + (with_own ? number(own) : 0);
}

}  // namespace

uint64_t FaultMeter::bytes_since_last_look(pid_t init, const std::vector<ProcessEntry>& tree) {
    uint64_t faults = minor_faults(init, false);
    for (const ProcessEntry& process : tree) faults += minor_faults(process.pid, true);
    faults = std::max(faults, faults_);  // a walk misses a process that is reaped meanwhile
    const uint64_t huge =
        keyed_number(read_file(AT_FDCWD, "/proc/vmstat").value_or(""), "thp_fault_alloc ").value_or(0);
    const auto page = static_cast<uint64_t>(getpagesize());
    const uint64_t huge_page = page * (page / sizeof(void*));
    return (faults - std::exchange(faults_, faults)) * page +
           (huge - std::exchange(huge_faults_, huge).value_or(huge)) * huge_page;
}

RoughResident resident_upper_bound(const std::vector<ProcessEntry>& tree) {
    RoughResident rough;
    for (const ProcessEntry& process : tree) {
        const LiveThread thread = find_live_thread(process);
        rough.total += resident(thread);
        rough.most_mapped_files =
            std::max(rough.most_mapped_files, sum_of_kilobytes(thread.status, {"RssFile:"}));
    }
    return rough;
}

Resident resident_exact(const std::vector<ProcessEntry>& tree, const NamelessFiles& counted) {
    Resident total;
    for (const ProcessEntry& process : tree) {
        // Between vfork and exec a child has no memory but its parent's.
        if (syscall(SYS_kcmp, process.pid, process.parent, KCMP_VM, 0, 0) == 0 &&
            keyed_number(read_process_file(process.parent, "status"), "VmRSS:")) {
            continue;
        }
        const LiveThread thread = find_live_thread(process);
        if (thread.id == 0) continue;
        const std::string shares = read_process_file(thread.id, "smaps_rollup");
        if (shares.empty()) {  // gone, or closed to us
            total.own += resident(find_live_thread(process));
            continue;
        }
        total.own +=
            sum_of_kilobytes(shares, {"Pss_Anon:", "SwapPss:"}) + sum_of_kilobytes(thread.status, {"VmPTE:"});
        if (keyed_number(shares, "Pss_Shmem:") > 0U) total.shared += resident_shared(thread.id, counted);
    }
    return total;
}

uint64_t shared_mappings_span(const std::vector<ProcessEntry>& tree, const NamelessFiles& counted) {
    std::map<ino_t, uint64_t> objects;
    for (const ProcessEntry& process : tree) {
        const std::string maps =
            process.threads.empty() ? "" : read_process_file(process.threads.back(), "maps");
        for (const std::string_view line : split(maps, '\n')) {
            if (const auto mapping = as_uncounted_shared(line, counted)) {
                objects[mapping->inode] = std::max(objects[mapping->inode], mapping->end);
            }
        }
    }
    return total_bytes(objects);
}

uint64_t machines_shared_memory() {
    return sum_of_kilobytes(read_file(AT_FDCWD, "/proc/meminfo").value_or(""), {"Shmem:"});
}

uint64_t ipc_memory(const std::vector<Fd>& tables) {
    // The kernel's own records for a semaphore and for a message are each about a cache line.
    constexpr std::pair<std::string_view, uint64_t> bytes_per_unit[] = {
        {"rss", 1}, {"swap", 1}, {"nsems", 64}, {"cbytes", 1}, {"qnum", 64}};
    uint64_t total = 0;
    for (const Fd& table : tables) {
        lseek(table.get(), 0, SEEK_SET);
        const std::string text = read_all(table.get()).value_or("");
        const auto lines = split(text, '\n');
        if (lines.size() < 2) continue;
        const auto headings = split(lines[0], ' ');
        for (size_t row = 1; row < lines.size(); ++row) {
            const auto cells = split(lines[row], ' ');
            for (size_t column = 0; column < std::min(cells.size(), headings.size()); ++column) {
                for (const auto& [heading, bytes] : bytes_per_unit) {
                    if (headings[column] == heading)
                        total += parse_unsigned(cells[column]).value_or(0) * bytes;
                }
            }
        }
    }
    return total;
}

}  // namespace agentbox
