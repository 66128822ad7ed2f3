// A sandbox that serves several jobs outlives one that passes the memory limit.

#include "supervisor/supervisor.hpp"

namespace agentbox {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

constexpr auto between_requests = 1s;
constexpr auto patience_with_excess = 10s;
constexpr auto time_for_guest_to_free = 200ms;

}  // namespace

void Supervisor::note_job_started() {
    ++job_count_;
    if (std::exchange(has_several_jobs_, true)) return;
    if (monitor_) monitor_->serve_several_jobs();
    // A guest's processes are not the cgroup's, and its monitor cannot lose any of its own.
    if (cgroup_ != nullptr && !plan_.abilities.has_guest) cgroup_->let_kernel_kill_singly();
}

void Supervisor::note_job_report(const Message& message) {
    if (!monitor_) return;
    monitor_->catch_up();
    const auto* emptied = std::get_if<Emptied>(&message);
    if (emptied == nullptr) return;
    job_count_ -= std::min<size_t>(job_count_, 1);
    if (emptied->polled.breach != Breach::shared_memory) return;
    ++jobs_killed_for_memory_;
    over_memory_since_.reset();
    next_request_to_free_ = Clock::now() + (plan_.abilities.has_guest ? time_for_guest_to_free : 0ms);
    monitor_->take_memory_reading();  // it is from before
}

/// Only init knows which process is whose, so it picks the job. If that does not help, the sandbox ends.
void Supervisor::relieve_memory() {
    const auto reading = monitor_ && !give_up_at_ ? monitor_->take_memory_reading() : std::nullopt;
    if (!reading) return;
    if (!reading->is_over) return over_memory_since_.reset();
    const auto now = Clock::now();
    if (!over_memory_since_) over_memory_since_ = now;
    if (now - *over_memory_since_ > patience_with_excess) return end_run(Reason::memory);
    if (now < next_request_to_free_) return;
    next_request_to_free_ = now + between_requests;
    // An excess that has lasted is no stale news, even if init cannot see who holds it.
    const bool has_lasted = now - *over_memory_since_ >= between_requests;
    sandbox_.channel().post(FreeMemory{has_lasted ? 0 : reading->held_by_processes});
}

}  // namespace agentbox
