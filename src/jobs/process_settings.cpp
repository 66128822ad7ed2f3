#include "jobs/process_settings.hpp"

#include <linux/ioprio.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

uint64_t bit_of(int signal) {
    return uint64_t{1} << (signal - 1);
}

/// The only call that reads the mask also sets it, and another thread may be creating a file.
uint32_t own_file_mode_mask() {
    constexpr std::string_view key = "Umask:";
    constexpr int octal = 8;
    constexpr uint32_t strictest = S_IRWXG | S_IRWXO;
    const std::string status = read_process_file(getpid(), "status");
    for (const std::string_view line : split(status, '\n')) {
        if (line.starts_with(key))
            return static_cast<uint32_t>(
                parse_unsigned(trim(line.substr(key.size())), octal).value_or(strictest));
    }
    return strictest;
}

}  // namespace

protocol::ProcessSettings own_process_settings() {
    protocol::ProcessSettings own{
        .file_mode_mask = own_file_mode_mask(),
        .niceness = getpriority(PRIO_PROCESS, 0),
        .io_priority = static_cast<int32_t>(std::max(syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0), 0L))};
    for (int signal = 1; signal < NSIG; ++signal) {
        struct sigaction action {};
        if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
            own.ignored_signals |= bit_of(signal);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
        if (resource == RLIMIT_CORE) continue;  // a zero would undo what `apply_process_limits` sets
        rlimit limit{};
        if (getrlimit(static_cast<__rlimit_resource>(resource), &limit) == 0)
            own.limits.push_back({resource, limit.rlim_cur, limit.rlim_max});
    }
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0) return own;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &cpus)) own.cpus.push_back(cpu);
    }
    return own;
}

void adopt_process_settings(const protocol::ProcessSettings& settings) {
    umask(settings.file_mode_mask);
    setpriority(PRIO_PROCESS, 0, settings.niceness);
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, settings.io_priority);
    for (int signal = 1; signal < NSIG; ++signal) {
        if ((settings.ignored_signals & bit_of(signal)) != 0) std::signal(signal, SIG_IGN);
    }
    for (const protocol::ResourceLimit& wanted : settings.limits) {
        const auto resource = static_cast<__rlimit_resource>(wanted.resource);
        rlimit limit{};
        check(getrlimit(resource, &limit), "read a resource limit");
        limit.rlim_max = std::min<rlim_t>(limit.rlim_max, wanted.hard);
        limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, wanted.soft);
        check(setrlimit(resource, &limit), "take on the caller's resource limits");
    }
    if (settings.cpus.empty()) return;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (const int32_t cpu : settings.cpus) CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

}  // namespace agentbox
