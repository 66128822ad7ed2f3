#include "host/enclosure.hpp"

#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace agentbox {
namespace {

/// A chain of seccomp filters has one listener at most. Only trying tells, and a filter stays for ever.
bool is_listener_taken() {
    const pid_t child = fork();
    if (child == 0) {
        sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        const sock_fprog program{1, &allow};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        const long listener =
            syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
        _exit(listener < 0 && errno == EBUSY ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    int status = 0;
    return child > 0 && retry_on_eintr([&] { return waitpid(child, &status, 0); }) == child && status != 0;
}

}  // namespace

bool is_inside_sandbox() {
    // An agent may well start its tools with an empty environment.
    return getenv("AGENTBOX_ID") != nullptr || access("/agentbox/home", F_OK) == 0;
}

bool is_proc_read_only() {
    struct statvfs status {};
    return statvfs("/proc/self", &status) == 0 && (status.f_flag & ST_RDONLY) != 0;
}

bool has_outer_init_the_listener() {
    // With no program, this loads nothing.
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, nullptr) < 0 &&
           errno == listener_is_inits;
}

bool may_choose_cpus() {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 && sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

std::optional<std::string> nesting_remedy(const SystemError& error) {
    if (error.step == "trace the command in place of a seccomp listener" && error.code == EPERM) {
        return "a sandbox inside another needs ptrace: run the command directly, or keep debuggers away from "
               "agentbox and kernel.yama.ptrace_scope below 2";
    }
    const bool lacks_namespaces = error.step == "create the namespaces" && error.code == EPERM;
    const bool lacks_listener = error.step == "load the seccomp filter" && error.code == EBUSY;
    const bool lacks_subreaper = error.step == "adopt orphans" && error.code == EINVAL;
    if (!(lacks_namespaces || lacks_listener || lacks_subreaper) || !is_inside_sandbox()) return std::nullopt;
    constexpr std::string_view instead =
        "so it can hold no other: run the command directly, or start the outer one with";
    if (syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0) {
        return fmt::format(
            "the sandbox around this one has no Landlock, {} --isolation namespace; --profile low then works "
            "inside",
            instead);
    }
    if (lacks_listener || is_listener_taken()) {
        return fmt::format(
            "the sandbox around this one has taken the only seccomp listener, {} --profile medium or high, "
            "without --trace and --allow-command, and with --pids none if its 'degraded' names root; "
            "--profile low then works inside",
            instead);
    }
    if (!lacks_namespaces) return std::nullopt;
    return "a sandbox cannot hold another with namespaces; use --profile low, with --workspace-mode rw if "
           "the command must write";
}

}  // namespace agentbox
