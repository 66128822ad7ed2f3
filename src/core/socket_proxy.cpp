#include "core/socket_proxy.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <thread>

#include "core/confine.hpp"
#include "core/landlock.hpp"
#include "core/seccomp/rules.hpp"

namespace agentbox {

constexpr const char* step = "start the socket proxy";

SocketProxy::SocketProxy(Spec& spec, const Filter& filter, int scratch)
    : locks_(make_pipe().write.release()) {
    struct stat status {};
    check(fstat(scratch, &status), step);
    scratch_ = status.st_dev;
    if (spec.limits.wanted.pids) ++*spec.limits.wanted.pids;
    // What the command has in transit now counts against our limit, which must be no higher than its own.
    rlimit files{};
    check(getrlimit(RLIMIT_NOFILE, &files), step);
    files.rlim_cur = std::min(files.rlim_cur, std::max<rlim_t>(files.rlim_max / 2, 512));
    check(setrlimit(RLIMIT_NOFILE, &files), step);
    // No command has the pipe, and a lock ends at exit or exec.
    pthread_atfork(nullptr, nullptr, [] {
        const struct flock lock { .l_type = F_WRLCK, .l_start = getpid(), .l_len = 1 };
        fcntl(instance->locks_, F_SETLK, &lock);
    });
    // `confine` adds the same rules again. Landlock lets a thread reach only into its own domain and below.
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), step);
    enforce_landlock(spec.landlock);
    sem_init(&has_job_, 0, 0);
    sem_init(&is_done_, 0, 0);
    std::thread([this] {
        for (; retry_on_eintr([&] { return sem_wait(&has_job_); }) == 0; sem_post(&is_done_)) {
            try {
                job_();
            } catch (...) {
                failure_ = std::current_exception();
            }
        }
    }).detach();
    run([&] {
        if (gettid() != seccomp::socket_proxy_thread) throw SystemError(step, ESRCH);
        cpu_set_t cpus{};  // it works for the command, so on the command's
        for (const int cpu : spec.limits.cpus) CPU_SET(cpu, &cpus);
        if (!spec.limits.cpus.empty()) check(sched_setaffinity(0, sizeof cpus, &cpus), step);
        check(unshare(CLONE_FS), step);
        check(chdir("/proc/thread-self/fd"), step);
        const RaisedCapability sheds_the_others(CAP_SYS_PTRACE);
        load_filter(filter);
    });
}

void SocketProxy::start(std::function<void()> job) {
    job_ = std::move(job);
    sem_post(&has_job_);
}

void SocketProxy::run(std::function<void()> job) {
    start(std::move(job));
    retry_on_eintr([&] { return sem_wait(&is_done_); });
    if (failure_) std::rethrow_exception(failure_);
}

void SocketProxy::unshare_descriptors(const LandlockPlan& plan) {
    check(close_range(locks_ + 1, ~0U, CLOSE_RANGE_UNSHARE), step);
    check(close_range(0, locks_ - 1, 0), step);
    for (const PathRule& rule : plan.rules) {
        if (rule.kind == PathRule::Kind::socket)
            granted_.push_back(open_without_symlinks(AT_FDCWD, rule.path.str(), O_PATH));
    }
}

bool SocketProxy::is_inits_own(pid_t thread) const {
    struct flock lock {
        .l_type = F_WRLCK, .l_start = thread, .l_len = 1
    };
    return thread == 1 || (fcntl(locks_, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK);
}

}  // namespace agentbox
