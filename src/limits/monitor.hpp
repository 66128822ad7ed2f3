#pragma once

#include "limits/cgroup.hpp"
#include "limits/cpu_meter.hpp"
#include "limits/disk_meter.hpp"
#include "limits/fork_quota.hpp"
#include "limits/memory_meter.hpp"
#include "plan/plan.hpp"

namespace agentbox {

struct Consumption {
    uint64_t peak_memory = 0;
    uint64_t peak_processes = 0;     ///< without their threads
    uint64_t scratch_in_memory = 0;  ///< now, or when the memory limit was broken
    uint64_t peak_disk = 0;          ///< from the end of the command before to the end of the last one
    std::chrono::microseconds cpu_time{};
    // As of the last look, and only where memory is polled.
    uint64_t memory_now = 0;        ///< the most that there can have been since the look before
    uint64_t mapped_files_now = 0;  ///< of the process that has the most
    // Where several jobs share the sandbox, the memory limit costs one of them its life.
    uint64_t oom_kills = 0;
    uint64_t memory_at_breach = 0;
    // These two must end the run.
    bool broke_memory = false;
    bool broke_cpu_time = false;
    // These two only fail calls.
    bool reached_pids = false;
    bool reached_disk = false;
};

struct MemoryReading {
    bool is_over = false;
    uint64_t held_by_processes = 0;
};

/// Watches what a sandbox uses. It looks more often as a limit gets nearer, and not at all during a short
/// run.
class Monitor {
public:
    /// `cgroup` may be null, and `tmpfs` negative. `guest_usage` is the file of that name in Handles.
    Monitor(const Plan& plan, pid_t init, const Cgroup* cgroup, int tmpfs, const std::vector<Fd>& ipc_tables,
            int guest_usage = -1);

    /// The scratch spaces of nested sandboxes count as this one's. The list outlives this, and may change.
    void count_nested(const std::vector<Fd>& scratch) { nested_scratch_ = &scratch; }

    void watch(Poller& poller);
    /// While the scratch space still exists.
    void note_command_ended();
    /// What init learnt by reaping.
    void note_totals(std::chrono::microseconds cpu_time, uint64_t largest_process, uint64_t processes_killed);
    const Consumption& consumption() const { return seen_; }

    /// From now on `broke_memory` is set only if killing one job cannot be the answer.
    void serve_several_jobs() { has_several_jobs_ = true; }
    /// Then each look at the memory gives one.
    std::optional<MemoryReading> take_memory_reading() { return std::exchange(reading_, std::nullopt); }
    /// Before a job's end is judged. It also makes up for a look that is overdue.
    void catch_up();
    /// So that `reached_pids` and `reached_disk` are set again only if it happens again.
    void forget_refusals() { seen_.reached_pids = seen_.reached_disk = false; }

    bool may_fork(pid_t thread);
    bool may_create_file();

private:
    using Tree = std::vector<ProcessEntry>;

    void sample();
    void sample_cgroup();
    void sample_guest(const Tree& tree);
    GuestUsage read_guest() const;
    void hear_guest();
    void note_memory(uint64_t total, uint64_t held_by_processes);
    void note_oom_kills(uint64_t count);
    void note_refused_forks(uint64_t count);
    void sample_processes(const Tree& tree);
    void sample_memory(const Tree& tree);
    void sample_faults(const Tree& tree);
    void sample_disk(const Tree& tree);
    void watch_tmpfs(Poller& poller);
    void set_file_size_limit(const Tree& tree) const;
    Clock::duration time_to_nearest_limit() const;

    const Plan& plan_;
    const Limits& limits_;
    pid_t init_;
    const Cgroup* cgroup_;
    int tmpfs_;
    const std::vector<Fd>& ipc_tables_;
    const std::vector<Fd>* nested_scratch_ = nullptr;
    int guest_usage_;
    CpuMeter cpu_;
    FaultMeter faults_;
    std::optional<ForkQuota> forks_;
    std::optional<dev_t> scratch_device_;

    Consumption seen_;
    bool has_several_jobs_ = false;
    std::optional<MemoryReading> reading_;
    uint64_t refused_forks_ = 0;
    uint64_t memory_ = 0;
    uint64_t most_possible_memory_ = 0;
    uint64_t most_mapped_files_ = 0;
    // What it took to boot a guest is not the command's.
    uint64_t memory_at_boot_ = 0;
    std::optional<std::chrono::microseconds> cpu_time_at_boot_;
    uint64_t threads_ = 0;
    DiskUse disk_;
    uint64_t rising_peak_disk_ = 0;
    NamelessFiles nameless_;
    uint64_t lowest_machines_shared_ = 0;
    Clock::time_point next_sample_;
    Clock::time_point next_tmpfs_sample_;
    Clock::time_point next_exact_peak_;
    Clock::time_point next_disk_recount_;
};

}  // namespace agentbox
