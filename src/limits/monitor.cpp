#include "limits/monitor.hpp"

#include <sys/resource.h>

#include <utility>

#include "limits/peak.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;

constexpr Clock::duration shortest_pause = 1ms;
constexpr Clock::duration longest_pause = 50ms;
constexpr uint64_t most_memory_at_boot = uint64_t{64} << 20;
// How far a sandbox may pass its memory limit while one of its jobs is being picked and killed.
constexpr uint64_t most_excess = uint64_t{1} << 30;
// About what one CPU can do.
constexpr double bytes_per_second = 4e9;
constexpr double forks_per_second = 1e4;

double room(uint64_t limit, uint64_t used) {
    return static_cast<double>(limit - std::min(limit, used));
}

}  // namespace

Monitor::Monitor(const Plan& plan, pid_t init, const Cgroup* cgroup, int tmpfs,
                 const std::vector<Fd>& ipc_tables, int guest_usage)
    : plan_(plan),
      limits_(plan.limits.wanted),
      init_(init),
      cgroup_(cgroup),
      tmpfs_(tmpfs),
      ipc_tables_(ipc_tables),
      guest_usage_(guest_usage),
      cpu_(init) {
    if (limits_.pids && cgroup == nullptr) forks_.emplace(init, *limits_.pids);
    struct stat status {};
    if (plan.host_scratch && stat(plan.host_scratch->c_str(), &status) == 0) scratch_device_ = status.st_dev;
    if (cgroup == nullptr || plan.abilities.has_guest) lowest_machines_shared_ = machines_shared_memory();
    // A short command takes longer in a guest, and a look costs more.
    next_sample_ = Clock::now() + std::min<Clock::duration>(time_to_nearest_limit(),
                                                            plan.abilities.has_guest ? longest_pause : 10ms);
    next_tmpfs_sample_ = Clock::now();
}

/// A tmpfs enforces its own size, and keeps no record of having been full. A tool that then deletes its
/// partial file leaves only a moment to see it, so this look, which is one system call, has a pace of its
/// own.
void Monitor::watch_tmpfs(Poller& poller) {
    const std::chrono::duration<double> until_full(room(limits_.disk->count, disk_.bytes) / bytes_per_second);
    if (until_full > 2 * longest_pause) return;
    const auto pause = std::max<Clock::duration>(duration_cast<Clock::duration>(until_full / 2), 250us);
    poller.at(next_tmpfs_sample_, [this, pause] {
        const uint64_t before = disk_.bytes;
        sample_disk({});
        next_tmpfs_sample_ = Clock::now() + (disk_.bytes == before ? std::max(pause, shortest_pause) : pause);
    });
}

void Monitor::watch(Poller& poller) {
    if (limits_.disk && tmpfs_ >= 0 && !seen_.reached_disk && !disk_.is_full) watch_tmpfs(poller);
    poller.at(next_sample_, [this] {
        const auto start = Clock::now();
        sample();
        const auto end = Clock::now();
        // However near a limit is, half of our time is left for streams and system calls.
        next_sample_ = end + std::max(time_to_nearest_limit(), std::min(end - start, longest_pause));
    });
}

Clock::duration Monitor::time_to_nearest_limit() const {
    static const auto online = static_cast<size_t>(sysconf(_SC_NPROCESSORS_ONLN));
    const auto cpus = static_cast<double>(plan_.limits.cpus.empty() ? online : plan_.limits.cpus.size());
    std::chrono::duration<double> nearest = longest_pause;
    const auto consider = [&](double seconds) {
        nearest = std::min(nearest, std::chrono::duration<double>(seconds / cpus));
    };
    if (limits_.memory && cgroup_ == nullptr && !plan_.abilities.has_fixed_memory)
        consider(room(limits_.memory->count, memory_) / bytes_per_second);
    if (limits_.pids && plan_.limits.pids_by_rlimit && !seen_.reached_pids && !plan_.abilities.has_guest)
        consider(room(*limits_.pids, threads_) / forks_per_second);
    if (limits_.disk && scratch_device_) consider(room(limits_.disk->count, disk_.bytes) / bytes_per_second);
    if (limits_.cpu_time) consider(std::chrono::duration<double>(*limits_.cpu_time - seen_.cpu_time).count());
    if (limits_.cpu_time && cgroup_ == nullptr && !plan_.abilities.has_guest)
        nearest = std::min<decltype(nearest)>(nearest, 5ms);  // see CpuMeter
    return std::max(std::chrono::duration_cast<Clock::duration>(nearest), shortest_pause);
}

void Monitor::sample() {
    seen_.memory_now = 0;
    const bool needs_tree = cgroup_ == nullptr || scratch_device_ || plan_.abilities.has_guest;
    const Tree tree = needs_tree ? descendants_of(init_) : Tree();
    nameless_ = find_nameless_files(tree, scratch_device_);
    sample_disk(tree);
    if (plan_.abilities.has_guest) {
        sample_guest(tree);
    } else if (cgroup_ != nullptr) {
        sample_cgroup();
    } else {
        sample_memory(tree);
        sample_processes(tree);
    }
    if (limits_.cpu_time && seen_.cpu_time > *limits_.cpu_time) seen_.broke_cpu_time = true;
}

void Monitor::sample_cgroup() {
    seen_.cpu_time = cgroup_->cpu_time();
    seen_.peak_memory = cgroup_->peak_memory();
    seen_.peak_processes = std::max(seen_.peak_processes, cgroup_->processes());
    catch_up();
    note_refused_forks(cgroup_->refused_forks());
}

void Monitor::catch_up() {
    if (Clock::now() > next_sample_ && (cgroup_ == nullptr || plan_.abilities.has_guest))
        sample_faults(descendants_of(init_));
    if (plan_.abilities.has_guest) return note_oom_kills(read_guest().out_of_memory_kills);
    if (cgroup_ != nullptr && limits_.memory) note_oom_kills(cgroup_->oom_kills());
}

void Monitor::note_oom_kills(uint64_t count) {
    if (count <= seen_.oom_kills) return;
    seen_.oom_kills = count;
    seen_.memory_at_breach = limits_.memory ? limits_.memory->count : 0;
    if (!has_several_jobs_) seen_.broke_memory = true;
}

void Monitor::note_refused_forks(uint64_t count) {
    if (limits_.pids && std::exchange(refused_forks_, count) < count) seen_.reached_pids = true;
}

void Monitor::note_memory(uint64_t total, uint64_t held_by_processes) {
    const bool is_over = limits_.memory && total > limits_.memory->count;
    seen_.memory_now = std::max(seen_.memory_now, total);
    if (has_several_jobs_) reading_ = {is_over, held_by_processes};
    if (!is_over) return;
    seen_.memory_at_breach = total;
    if (!has_several_jobs_ || total - limits_.memory->count > most_excess) seen_.broke_memory = true;
}

/// A guest is measured from outside, as the processes of its monitor. What it says itself can only add.
void Monitor::sample_guest(const Tree& tree) {
    // A virtual machine cannot outgrow its size. gVisor keeps its guest's pages in a memfd.
    const bool polls_memory = !plan_.abilities.has_fixed_memory;
    const microseconds cpu_time = cgroup_ != nullptr ? cgroup_->cpu_time() : cpu_.measure(tree);
    // Not at the start, which it would slow. The command has had at most 50 ms by now.
    if (!cpu_time_at_boot_) {
        cpu_time_at_boot_ = cpu_time;
        faults_.bytes_since_last_look(init_, tree);
        if (polls_memory)
            memory_at_boot_ = std::min(resident_exact(tree, nameless_).own, most_memory_at_boot);
    }
    seen_.cpu_time = std::max(seen_.cpu_time, cpu_time - *cpu_time_at_boot_);
    if (polls_memory) sample_memory(tree);
    hear_guest();
}

GuestUsage Monitor::read_guest() const {
    GuestUsage usage;
    return pread(guest_usage_, &usage, sizeof usage, 0) == sizeof usage ? usage : GuestUsage();
}

void Monitor::hear_guest() {
    const GuestUsage usage = read_guest();
    const uint64_t memory = std::max(usage.memory_bytes, usage.memory_bytes + disk_.bytes);
    seen_.peak_memory = std::max(seen_.peak_memory, memory);
    seen_.peak_processes = std::max(seen_.peak_processes, usage.processes);
    note_refused_forks(usage.refused_forks);
    note_oom_kills(usage.out_of_memory_kills);
    if (plan_.abilities.has_fixed_memory || memory > memory_) note_memory(memory, usage.memory_bytes);
    if (limits_.memory && cgroup_ != nullptr && cgroup_->oom_kills() > 0) seen_.broke_memory = true;
}

void Monitor::sample_processes(const Tree& tree) {
    seen_.cpu_time = std::max(seen_.cpu_time, cpu_.measure(tree));
    seen_.peak_processes = std::max<uint64_t>(seen_.peak_processes, tree.size());
    threads_ = 0;
    for (const ProcessEntry& process : tree) threads_ += process.threads.size();
    if (plan_.limits.pids_by_rlimit && threads_ >= *limits_.pids) seen_.reached_pids = true;
}

void Monitor::sample_faults(const Tree& tree) {
    if (!limits_.memory || plan_.abilities.has_fixed_memory) return;
    seen_.memory_now = std::max(seen_.memory_now, memory_ + faults_.bytes_since_last_look(init_, tree));
    most_possible_memory_ = std::max(most_possible_memory_, seen_.memory_now);
}

void Monitor::sample_memory(const Tree& tree) {
    sample_faults(tree);
    const uint64_t files =
        (tmpfs_ >= 0 ? disk_.bytes : 0) + total_bytes(nameless_.in_memory) + ipc_memory(ipc_tables_);
    // What we cannot measure, we bound by how much the whole machine's shared memory has grown.
    const uint64_t machines = machines_shared_memory();
    lowest_machines_shared_ = std::min(lowest_machines_shared_, machines);
    const auto unexplained = static_cast<uint64_t>(room(machines - lowest_machines_shared_, files));
    const auto since_boot = [&](uint64_t bytes) { return bytes - std::min(bytes, memory_at_boot_); };
    const RoughResident rough = resident_upper_bound(tree);
    memory_ = files + since_boot(rough.total) + unexplained;
    seen_.mapped_files_now = plan_.abilities.has_guest ? 0 : rough.most_mapped_files;
    most_mapped_files_ = std::max(most_mapped_files_, seen_.mapped_files_now);
    // gVisor keeps the pages of its guest's processes in a file.
    const uint64_t beside_processes = plan_.abilities.has_guest ? disk_.bytes : files;

    const auto is_over = [&] { return limits_.memory && memory_ > limits_.memory->count; };
    const bool could_be_peak =
        memory_ > seen_.peak_memory + seen_.peak_memory / 32 && Clock::now() >= next_exact_peak_;
    if (!is_over() && !could_be_peak) return note_memory(memory_, 0);

    const auto start = Clock::now();
    const uint64_t unmapped = !nameless_.is_complete || unexplained == 0
                                  ? unexplained
                                  : std::min(unexplained, shared_mappings_span(tree, nameless_));
    const auto measure = [&] {
        const Resident resident = resident_exact(tree, nameless_);
        return files + since_boot(resident.own) + std::max(resident.shared, unmapped);
    };
    memory_ = measure();
    // Shares grow when a process exits during the walk, so an excess must show twice.
    if (is_over() && tree.size() > 1) memory_ = std::min(memory_, measure());
    next_exact_peak_ = Clock::now() + 10 * (Clock::now() - start);
    seen_.peak_memory = std::max(seen_.peak_memory, memory_);
    note_memory(memory_, memory_ - std::min(memory_, beside_processes));
}

void Monitor::sample_disk(const Tree& tree) {
    const bool was_full = disk_.is_full;
    if (tmpfs_ >= 0) {
        disk_ = measure_tmpfs(tmpfs_);
        if (nested_scratch_ != nullptr && !nested_scratch_->empty()) {
            for (const Fd& scratch : *nested_scratch_) disk_.bytes += measure_tmpfs(scratch.get()).bytes;
            disk_.is_full |= limits_.disk && disk_.bytes >= limits_.disk->count;
        }
        if (!seen_.broke_memory) seen_.scratch_in_memory = disk_.bytes;
    } else if (plan_.host_scratch && limits_.disk) {
        disk_ = measure_folder(*plan_.host_scratch, *plan_.limits.inodes);
        disk_.bytes += total_bytes(nameless_.on_disk);
        disk_.is_full |= disk_.bytes >= limits_.disk->count;
        if (disk_.is_full || was_full) set_file_size_limit(tree);
    }
    if (limits_.disk && disk_.is_full && !was_full) seen_.reached_disk = true;
    rising_peak_disk_ = std::max(rising_peak_disk_, disk_.bytes);
}

/// Fails writes while the host folder is full, and allows them again once there is room.
void Monitor::set_file_size_limit(const Tree& tree) const {
    // A command that raises its soft limit to go on writing loses the hard one.
    const bool is_defiant = disk_.bytes / 2 >= limits_.disk->count;
    for (const ProcessEntry& process : tree) {
        rlimit limit{};
        if (prlimit(process.pid, RLIMIT_FSIZE, nullptr, &limit) < 0) continue;
        if (is_defiant) limit.rlim_max = 0;
        limit.rlim_cur = disk_.is_full ? 0 : limit.rlim_max;
        prlimit(process.pid, RLIMIT_FSIZE, &limit, nullptr);
    }
}

void Monitor::note_command_ended() {
    sample_disk({});
    if (limits_.disk && disk_.is_full) seen_.reached_disk = true;
    seen_.peak_disk = std::exchange(rising_peak_disk_, 0);
    if (plan_.abilities.has_guest) return hear_guest();
    // What lies in tmpfs and SysV objects outlives the processes, so even a short run shows it.
    if (cgroup_ != nullptr || tmpfs_ < 0) return;
    const uint64_t files = disk_.bytes + ipc_memory(ipc_tables_);
    seen_.peak_memory = std::max(seen_.peak_memory, files);
    if (limits_.memory && files > limits_.memory->count) seen_.broke_memory = true;
}

void Monitor::note_totals(microseconds cpu_time, uint64_t largest_process, uint64_t processes_killed) {
    seen_.peak_processes = std::max(seen_.peak_processes, processes_killed);
    if (plan_.abilities.has_guest) {
        hear_guest();
        // A guest counts its waits for the host's CPU as work, so its word covers only what we did not see.
        cpu_time = std::min(cpu_time, seen_.cpu_time + duration_cast<microseconds>(2 * longest_pause));
    } else if (cgroup_ != nullptr) {
        return sample_cgroup();
    }
    seen_.cpu_time = std::max(seen_.cpu_time, cpu_time);
    if (!has_several_jobs_) {  // or else each has had its own verdict
        if (limits_.memory && largest_process > limits_.memory->count) sample_faults({});
        const uint64_t polled = std::max(seen_.peak_memory, most_possible_memory_);
        const uint64_t peak = settle_peak({largest_process, polled, most_mapped_files_}, limits_.memory);
        seen_.peak_memory = std::max(seen_.peak_memory, peak);
        if (limits_.memory && peak > limits_.memory->count) seen_.broke_memory = true;
    }
    if (plan_.limits.pids_by_rlimit && processes_killed + 1 >= *limits_.pids && processes_killed > 0)
        seen_.reached_pids = true;
}

bool Monitor::may_fork(pid_t thread) {
    const bool admitted = !forks_ || forks_->admit(thread);
    if (!admitted) seen_.reached_pids = true;
    return admitted;
}

bool Monitor::may_create_file() {
    // Counting each attempt overestimates, so we look again before we refuse.
    const bool may_be_full = disk_.is_full || (plan_.limits.inodes && ++disk_.inodes >= *plan_.limits.inodes);
    if (may_be_full && Clock::now() >= next_disk_recount_) {
        const auto start = Clock::now();
        sample();
        if (disk_.is_full) next_disk_recount_ = Clock::now() + 4 * (Clock::now() - start);
    }
    return !disk_.is_full;
}

}  // namespace agentbox
