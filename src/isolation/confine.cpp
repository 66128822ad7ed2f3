#include "isolation/confine.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "isolation/call_listener.hpp"
#include "isolation/landlock.hpp"
#include "sys/capabilities.hpp"
#include "sys/error.hpp"
#include "sys/processes.hpp"
#include "sys/side_task.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

void drop_capabilities(bool owns_namespace) {
    int capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0) ++capability;
    const int error = errno;
    const bool dropped_all = error == EINVAL && capability > CAP_SYS_ADMIN;
    // Without a user namespace an ordinary user may not empty it. Under no_new_privs it grants nothing
    // anyway.
    if (!dropped_all && (owns_namespace || error != EPERM || holds_capability(CAP_SETPCAP)))
        throw SystemError("empty the capability bounding set", error);
    check(shed_capabilities(), "drop capabilities");
}

void lower_limit(int resource, uint64_t value, std::string_view name) {
    rlimit limit{};
    check(getrlimit(resource, &limit), "read the limit on", name);
    limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(value, limit.rlim_max);
    check(setrlimit(resource, &limit), "set the limit on", name);
}

/// The kernel counts the descriptors that all of a user's processes have in transit against each sender's
/// limit. So by default half, which leaves the user's other sandboxes room to start, whatever this one parks
/// in a socket.
void limit_open_files(const Limits& wanted) {
    if (wanted.open_files) return lower_limit(RLIMIT_NOFILE, *wanted.open_files, "open files");
    constexpr rlim_t fewest = 512;
    rlimit limit{};
    check(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on", "open files");
    limit.rlim_max = std::max(limit.rlim_max / 2, std::min(limit.rlim_max, fewest));
    limit.rlim_cur = std::min(limit.rlim_cur, limit.rlim_max);
    check(setrlimit(RLIMIT_NOFILE, &limit), "set the limit on", "open files");
}

void choose_cpus(const std::vector<int>& chosen) {
    if (chosen.empty()) return;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (const int cpu : chosen) CPU_SET(cpu, &cpus);
    check(sched_setaffinity(0, sizeof cpus, &cpus), "choose the CPUs");
}

void forbid_new_privileges() {
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

Fd load_filter_for_init(const Plan& plan, const Filters& filters) try {
    return load_filter(filters.main, filters.asks_init);
} catch (const SystemError& error) {
    if (error.code != EBUSY) throw;
    // A container around us has the only listener, so the command goes without what init would answer.
    SeccompPlan narrower = plan.seccomp;
    std::erase(narrower.guards, Guard::ask_renames);
    narrower.guards.push_back(Guard::no_debugging);
    return load_filter(Filters(narrower).main);
}

void hand_over(const Channel& supervisor, const std::vector<int>& descriptors) {
    if (!supervisor.send(protocol::Listening{}, descriptors))
        throw SystemError("reach the supervisor", errno);
}

Fd load_main_filter(const Plan& plan, const Filters& filters, const Channel& supervisor,
                    const CallTracer* tracer) {
    if (!filters.notifies) return load_filter_for_init(plan, filters);
    if (tracer != nullptr) {
        load_filter(filter_for_tracer(filters, plan.seccomp));
        hand_over(supervisor, {tracer->listener()});
        return {};
    }
    auto [inits, relay] = filters.asks_init ? CallRelay::make_sockets() : std::pair<Fd, Fd>();
    const Fd listener = load_filter(filters.main, true);
    hand_over(supervisor, relay ? std::vector{listener.get(), relay.get()} : std::vector{listener.get()});
    return std::move(inits);
}

}  // namespace

void request_security_label(const SecurityModulePolicy& security) {
    if (const std::string& profile = security.apparmor_profile; !profile.empty()) {
        if (!try_write_file(AT_FDCWD, "/proc/self/attr/apparmor/exec", "exec " + profile)) {
            throw SystemError("change to the AppArmor profile", errno, profile);
        }
    }
    if (const std::string& label = security.selinux_label; !label.empty()) {
        if (!try_write_file(AT_FDCWD, "/proc/self/attr/exec", label))
            throw SystemError("take the SELinux label", errno, label);
    }
}

Fd confine(const Plan& plan, const Filters& filters, const Channel& supervisor,
           const std::vector<PathRule>& extra_rules, const CallTracer* tracer) {
    choose_cpus(plan.limits.cpus);
    forbid_new_privileges();
    // Before the capabilities go, since a rule's path may lie behind a folder that only they open.
    LandlockPlan landlock = plan.landlock;
    landlock.rules.insert(landlock.rules.end(), extra_rules.begin(), extra_rules.end());
    // Only a guest's plan can go without.
    if (landlock.abi > 0) enforce_landlock(make_landlock_ruleset(landlock));
    drop_capabilities(plan.has_namespaces());
    // Last, so that the allowlist need hold nothing for the sake of set-up.
    Fd listener = load_main_filter(plan, filters, supervisor, tracer);
    // This process is then the command, and has only now passed its last descriptor.
    if (!plan.has_namespaces()) limit_open_files(plan.limits.wanted);
    return listener;
}

Fd confine_after(const std::function<void()>& last_step, const Plan& plan, const Filters& filters,
                 const Channel& supervisor) {
    // Such a filter would put our own calls to the supervisor.
    if (filters.notifies) {
        last_step();
        return confine(plan, filters, supervisor);
    }
    Fd ruleset;
    SideTask helper([&] {
        last_step();
        ruleset = make_landlock_ruleset(plan.landlock);
    });
    // Each of these binds only the thread that calls it.
    choose_cpus(plan.limits.cpus);
    forbid_new_privileges();
    drop_capabilities(plan.has_namespaces());
    Fd listener = load_filter_for_init(plan, filters);
    helper.finish();
    enforce_landlock(ruleset);
    return listener;
}

uint64_t count_other_threads() {
    const Fd processes = open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY);
    uint64_t threads = 1;  // an init, which does not show
    if (!processes) return threads;
    for (const DirEntry& entry : list_directory(processes.get())) {
        const auto pid = static_cast<pid_t>(parse_unsigned(entry.name).value_or(0));
        if (pid != 0 && pid != getpid())
            threads += keyed_number(read_process_file(pid, "status"), "Threads:").value_or(0);
    }
    return threads;
}

void apply_process_limits(const Plan& plan) {
    const LimitPlan& limits = plan.limits;
    const Limits& wanted = limits.wanted;
    // One byte is too small for a core file, and also stops dumps to the host's crash handler; zero does not.
    lower_limit(RLIMIT_CORE, 1, "core files");
    if (limits.pids_by_rlimit) {
        // Init counts too. So does all of an outer sandbox, whose user namespace we share.
        lower_limit(RLIMIT_NPROC, *wanted.pids + (plan.host_scratch ? count_other_threads() : 1),
                    "processes");
    }
    if (plan.has_namespaces()) limit_open_files(wanted);  // or else `confine` does
    if (wanted.file_size) lower_limit(RLIMIT_FSIZE, wanted.file_size->count, "file size");
    if (wanted.disk && plan.host_scratch) lower_limit(RLIMIT_FSIZE, wanted.disk->count, "file size");
    // A write past the limit should fail, not kill.
    if (wanted.file_size || (wanted.disk && plan.host_scratch)) std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace agentbox
