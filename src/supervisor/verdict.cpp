#include "supervisor/verdict.hpp"

#include <sys/wait.h>

#include <cstring>

#include "core/base/error.hpp"
#include "plan/root.hpp"
#include "plan/scratch_share.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

template <typename Unit>
void name_limit(std::string_view what, const Limit<Unit>& limit, std::string_view flag) {
    notice(
        fmt::format("{} of {} reached; raise it with {}", what, limit ? to_text(*limit) : "the host", flag));
}

/// Rounded up, for people.
std::string rough_size(uint64_t bytes) {
    const uint64_t unit = bytes < (uint64_t{1} << 20) ? uint64_t{1} << 10 : uint64_t{1} << 20;
    return to_text(Bytes{(bytes + unit - 1) / unit * unit});
}

void report_memory(const Limits& limits, uint64_t scratch) {
    if (!limits.memory || scratch < limits.memory->count / 4)
        return name_limit("memory limit", limits.memory, "--memory");
    notice(fmt::format(
        "memory limit of {} reached, with {} in scratch files (/tmp, HOME and writes that do not reach "
        "the host); raise it with --memory",
        to_text(*limits.memory), rough_size(scratch)));
}

/// The space may have been full between two looks, or have refused one large request whole.
void report_likely_disk_limit(const Limits& limits, uint64_t peak) {
    if (!limits.disk || peak < limits.disk->count / 2) return;
    notice(fmt::format(
        "scratch files took at least {} of the disk limit of {}; if the command ran out of space, "
        "raise it with --disk",
        rough_size(peak), to_text(*limits.disk)));
}

void report_limit(Reason reason, const Limits& limits, const Consumption& consumption) {
    if (reason == Reason::timeout) name_limit("timeout", limits.timeout, "--timeout");
    if (reason == Reason::memory) report_memory(limits, consumption.scratch_in_memory);
    if (reason == Reason::cpu_time) name_limit("CPU time limit", limits.cpu_time, "--cpu-time");
    if (reason == Reason::output) name_limit("output limit", limits.output, "--max-output");
}

std::string explain(const protocol::ExecFailed& failure, const std::string& program, const Plan& plan) {
    if (!failure.program_exists && whole_root(plan.mounts))
        return fmt::format("{}: command not found in the root that --image or --rootfs gives", program);
    if (!failure.program_exists) {
        return fmt::format(
            "{}: command not found in the sandbox; if it is on the host, show its folder with --ro", program);
    }
    std::string_view hint;
    if (failure.error == ENOENT) hint = "; its interpreter or loader is missing in the sandbox";
    if (failure.error == EACCES)
        hint = "; it needs its execute bit, and to lie where --noexec does not apply";
    if (failure.error == EACCES && plan.commands.is_restricted)
        hint = "; it needs its execute bit, and to be named by --allow-command";
    return fmt::format("cannot execute {}: {}{}", program, std::strerror(failure.error), hint);
}

void set_signaled(Result& result, int signal) {
    result.reason = Reason::signaled;
    result.signal = signal;
    result.exit_code = exit_code::signal_base + signal;
}

}  // namespace

void note_limit(std::string_view name, Result& result) {
    if (!contains(result.limits_reached, name)) result.limits_reached.emplace_back(name);
}

void give_verdict(const Ending& ending, const Consumption& consumption, const Plan& plan,
                  const std::string& program, Result& result) {
    const Limits& limits = plan.limits.wanted;
    result.reason = Reason::exited;
    if (const auto& failure = ending.exec_failure) {
        const bool is_missing = !failure->program_exists || failure->error == ENOENT;
        result.exit_code = is_missing ? exit_code::not_found : exit_code::not_executable;
        notice(result.error.emplace(explain(*failure, program, plan)));
    } else if (ending.wait_status && WIFEXITED(*ending.wait_status)) {
        result.exit_code = WEXITSTATUS(*ending.wait_status);
    } else if (ending.wait_status) {
        set_signaled(result, WTERMSIG(*ending.wait_status));
    } else {
        set_signaled(result, ending.aborted_by.value_or(SIGKILL));
        if (!ending.limit && !ending.aborted_by)
            notice(result.error.emplace("the sandbox's init was killed"));
    }

    if (consumption.reached_pids || ending.reached_own_pids) {
        note_limit("pids", result);
        name_limit("process limit", limits.pids, "--pids");
    }
    if (consumption.oom_kills > 0 && ending.limit != Reason::memory) {
        note_limit("memory", result);
        name_limit("a process of this sandbox was killed: memory limit", limits.memory, "--memory");
    }
    if (consumption.reached_disk) {
        note_limit("disk", result);
        const bool follows_memory =
            limits.memory && limits.disk && limits.disk->count == scratch_share_of(*limits.memory).count;
        name_limit("disk limit", limits.disk, follows_memory ? "--memory and --disk" : "--disk");
    } else if (result.exit_code != 0 && !ending.limit && !ending.exec_failure) {
        report_likely_disk_limit(limits, consumption.peak_disk);
    }
    if (!ending.limit) return;
    result.reason = *ending.limit;
    if (result.reason != Reason::finding) note_limit(name_of(result.reason), result);
    result.exit_code = result.reason == Reason::timeout ? exit_code::timeout : exit_code::killed;
    report_limit(result.reason, limits, consumption);
}

}  // namespace agentbox
