#include "core/confine.hpp"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>

#include "core/base/capabilities.hpp"
#include "core/base/error.hpp"
#include "core/landlock.hpp"

namespace agentbox {
namespace {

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

/// Loads the questions first, since a later filter may refuse any further listener.
Fd load_filters(const Filters& filters) {
    Fd listener = filters.questions.empty() ? Fd() : load_filter(filters.questions, true);
    for (const Filter& wall : filters.walls) load_filter(wall);
    return listener;
}

}  // namespace

void request_security_label(const SecurityModulePolicy& security) {
    if (const std::string& profile = security.apparmor_profile; !profile.empty()) {
        if (!try_write_file(AT_FDCWD, "/proc/self/attr/apparmor/exec", "exec " + profile)) {
            throw SystemError(Step::change_apparmor_profile, errno, profile);
        }
    }
    if (const std::string& label = security.selinux_label; !label.empty()) {
        if (!try_write_file(AT_FDCWD, "/proc/self/attr/exec", label))
            throw SystemError(Step::take_selinux_label, errno, label);
    }
}

void empty_bounding_set(bool owns_user_namespace) {
    int capability = 0;
    while (prctl(PR_CAPBSET_READ, capability, 0, 0, 0) == 0 ||
           prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        ++capability;
    const int error = errno;
    const bool dropped_all = error == EINVAL && capability > CAP_SYS_ADMIN;
    // Without a user namespace an ordinary user may not empty it. Under no_new_privs it grants nothing
    // anyway.
    if (!dropped_all && (owns_user_namespace || error != EPERM || holds_capability(CAP_SETPCAP)))
        throw SystemError("empty the capability bounding set", error);
}

Fd confine(const Spec& spec, bool owns_user_namespace) {
    choose_cpus(spec.limits.cpus);
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    // Before the capabilities go, since a rule's path may lie behind a folder that only they open.
    // Only a guest and gVisor's monitor go without.
    if (spec.landlock.abi > 0) enforce_landlock(spec.landlock);
    empty_bounding_set(owns_user_namespace);
    check(shed_capabilities(), "drop capabilities");
    // Last, so that the allowlist need hold nothing for the sake of set-up.
    return load_filters(spec.seccomp);
}

Fd load_filter(const Filter& filter, bool with_listener) {
    const sock_fprog whole{static_cast<unsigned short>(filter.size()),
                           const_cast<sock_filter*>(filter.data())};
    // Once the listener has taken a call, only a fatal signal interrupts it.
    const unsigned flags =
        with_listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
    const long result =
        check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &whole), Step::load_filter);
    return with_listener ? Fd(result) : Fd();
}

void apply_process_limits(const LimitPlan& limits) {
    const Limits& wanted = limits.wanted;
    // One byte is too small for a core file, and also stops dumps to the host's crash handler; zero does not.
    lower_limit(RLIMIT_CORE, 1, "core files");
    if (limits.pids_by_rlimit) lower_limit(RLIMIT_NPROC, *wanted.pids + 1, "processes");  // init counts too
    limit_open_files(wanted);
    if (!wanted.file_size) return;
    lower_limit(RLIMIT_FSIZE, wanted.file_size->count, "file size");
    std::signal(SIGXFSZ, SIG_IGN);  // a write past the limit should fail, not kill
}

}  // namespace agentbox
