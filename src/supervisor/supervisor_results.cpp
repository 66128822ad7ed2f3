// What the supervisor adds to a result.

#include <cstring>

#include "stdio/read_only_hint.hpp"
#include "supervisor/supervisor.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// A trace names the very path, so it needs no general hint.
bool is_traced(const Plan& plan) {
    return contains(plan.seccomp.guards, Guard::tell_everything);
}

}  // namespace

void Supervisor::record_usage(Result& result) const {
    using Milliseconds = std::chrono::duration<double, std::milli>;
    result.usage.wall_ms = Milliseconds(Clock::now() - start_).count();
    result.usage.cpu_ms = Milliseconds(consumption().cpu_time).count();
    result.usage.peak_memory_bytes = consumption().peak_memory;
    if (!has_several_jobs_) return;
    // What its commands met may have left files half written.
    if (told_.reached_pids || consumption().reached_pids) note_limit("pids", result);
    if (told_.reached_disk || consumption().reached_disk) note_limit("disk", result);
    if (consumption().oom_kills + jobs_killed_for_memory_ > 0) note_limit("memory", result);
}

/// A shared limit that only makes calls fail is told to one command, not to all that follow.
Consumption Supervisor::take_new_refusals() {
    if (monitor_ && !give_up_at_ && !is_over()) {
        monitor_->note_command_ended();
        if (cgroup_ != nullptr) monitor_->note_totals({}, 0, 0);
        check_limits();
    }
    Consumption seen = consumption();
    told_.reached_pids |= seen.reached_pids;
    told_.reached_disk |= seen.reached_disk;
    const uint64_t kills = seen.oom_kills + jobs_killed_for_memory_;
    seen.oom_kills = kills - std::exchange(told_.oom_kills, kills);
    return seen;
}

void Supervisor::judge(Ending ending, const Delivery& delivery, const Limits& limits,
                       const std::string& program, Result& result) {
    if (setup_failure_) {  // see conclude
        result.reason = Reason::setup_error;
        result.exit_code = exit_code::refused;
        notice(result.error.emplace(setup_failure_->action));
        return report(result);
    }
    const Consumption seen = take_new_refusals();
    // A timeout is broken a whole grace before anything is killed for it.
    if (!ending.limit || delivery.limit == Reason::timeout) ending.limit = delivery.limit;
    if (!ending.limit) ending.limit = ending_.limit;
    if (!ending.aborted_by) ending.aborted_by = delivery.aborted_by;
    result.usage.output_bytes = delivery.output_bytes;
    result.was_cancelled = delivery.was_cancelled || ending.aborted_by;
    result.truncated = delivery.is_truncated;
    if (delivery.write_error != 0) {
        notice(result.error.emplace(
            fmt::format("cannot write the command's output: {}", std::strerror(delivery.write_error))));
    }
    if (ending.limit || ending.reached_own_pids) {
        Plan as_run = plan_;
        Limits& named = as_run.limits.wanted = limits;
        named.disk = plan_.limits.wanted.disk;
        if (!ending.broke_own_limit) named.memory = plan_.limits.wanted.memory;
        if (!ending.broke_own_limit) named.cpu_time = plan_.limits.wanted.cpu_time;
        if (!ending.reached_own_pids) named.pids = plan_.limits.wanted.pids;
        give_verdict(ending, seen, as_run, program, result);
    } else {
        give_verdict(ending, seen, plan_, program, result);
    }
    if (delivery.write_error != 0 && result.exit_code == 0) result.exit_code = exit_code::undelivered;
    const bool has_failed = result.reason == Reason::exited && result.exit_code != 0;
    if (has_failed && delivery.mentions_read_only && plan_.abilities.has_namespaces && !is_traced(plan_))
        notice(read_only_hint(plan_));
    report(result);
    if (monitor_) monitor_->forget_refusals();  // last, since the services judge by them too
}

void Supervisor::report(Result& result) const {
    if (!monitor_) return;
    result.layers = {plan_.abilities.has_namespaces, plan_.landlock.abi, true, cgroup_ != nullptr};
    for (Observer* observer : services_.observers()) observer->report(result);
}

void Supervisor::finish(Result& result) const {
    if (!monitor_) return;
    for (Observer* observer : services_.observers()) observer->finish(result);
}

}  // namespace agentbox
