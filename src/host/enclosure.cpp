#include "host/enclosure.hpp"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/seccomp/guard.hpp"

namespace agentbox {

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

}  // namespace agentbox
