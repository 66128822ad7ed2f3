#include "service/command/job_usage.hpp"

#include <sys/wait.h>

namespace agentbox::service {
namespace {

using protocol::Breach;

/// Itself, or the program that a shell ran last.
bool was_killed(int status) {
    return WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == exit_code::killed;
}

}  // namespace

JobUsage::JobUsage(const Supervisor& supervisor, Limit<Bytes> own_memory)
    : supervisor_(supervisor),
      own_memory_(own_memory),
      memory_limit_(own_memory ? own_memory : supervisor.plan().limits.wanted.memory),
      at_start_(supervisor.consumption()),
      had_company_(supervisor.job_count() > 1) {}

void JobUsage::follow_sandbox() {
    const Consumption& sandbox = supervisor_.consumption();
    had_company_ |= supervisor_.job_count() > 1;
    if (!own_memory_ && sandbox.memory_now != at_start_.memory_now) {
        memory_.polled = std::max(memory_.polled, sandbox.memory_now);
        memory_.mapped_files = std::max(memory_.mapped_files, sandbox.mapped_files_now);
    }
    if (has_seen_oom_kill() && !had_company_) blame(Breach::shared_memory, sandbox.memory_at_breach);
}

void JobUsage::hear(const protocol::Waited& waited) {
    follow_sandbox();
    add(waited.cpu_microseconds, waited.largest_process_bytes, waited.polled);
    // The kernel does not say whose process it killed, but it picks the largest.
    const auto& shared = supervisor_.plan().limits.wanted.memory;
    if (has_seen_oom_kill() &&
        (was_killed(waited.status) || (shared && largest_process() > shared->count / 2)))
        blame(Breach::shared_memory, supervisor_.consumption().memory_at_breach);
    if (memory_limit_ && largest_process() > memory_limit_->count)
        blame(own_memory_ ? Breach::own_memory : Breach::shared_memory, 0);
}

void JobUsage::hear(const protocol::Emptied& emptied) {
    add(emptied.cpu_microseconds, emptied.largest_process_bytes, emptied.polled);
}

void JobUsage::add(uint64_t cpu_microseconds, uint64_t largest_process, const protocol::Polled& polled) {
    cpu_time_ = std::max(cpu_time_, std::chrono::microseconds(cpu_microseconds));
    memory_.largest_process = std::max(memory_.largest_process, largest_process);
    memory_.polled = std::max(memory_.polled, polled.memory_bytes);
    memory_.mapped_files = std::max(memory_.mapped_files, polled.file_bytes);
    reached_own_pids_ |= polled.reached_pids;
    if (polled.breach == Breach::shared_memory)
        blame(polled.breach, supervisor_.consumption().memory_at_breach);
    if (polled.breach == Breach::own_memory) blame(polled.breach, polled.memory_bytes);
    if (polled.breach == Breach::own_cpu_time) blame(polled.breach, 0);
}

void JobUsage::blame(Breach breach, uint64_t memory) {
    if (breach_ != Breach::none) return;
    breach_ = breach;
    memory_at_breach_ = memory;
}

uint64_t JobUsage::largest_process() const {
    // Past a limit that the kernel holds there can only be mapped files.
    const bool is_exact = supervisor_.has_cgroup() && !supervisor_.plan().abilities.has_guest && !own_memory_;
    if (is_exact && memory_limit_) return std::min(memory_.largest_process, memory_limit_->count);
    return settle_peak(memory_, memory_limit_);
}

uint64_t JobUsage::peak_memory() const {
    return std::max(largest_process(), memory_at_breach_);
}

std::optional<Reason> JobUsage::limit() const {
    if (breach_ == Breach::none) return std::nullopt;
    return breach_ == Breach::own_cpu_time ? Reason::cpu_time : Reason::memory;
}

bool JobUsage::broke_own_limit() const {
    return breach_ == Breach::own_memory || breach_ == Breach::own_cpu_time;
}

}  // namespace agentbox::service
