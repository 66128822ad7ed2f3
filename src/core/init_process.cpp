#include "core/init_process.hpp"

#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/argv.hpp"

namespace agentbox {

namespace {

/// Like fork, but the child becomes init. clone3 only where it is needed, because Docker's default filter
/// hides it.
pid_t clone_as_init(const InitKind& kind, Fd socket, int cgroup, uint64_t flags) {
    if (kind.has_namespaces) flags |= CLONE_NEWUSER | CLONE_NEWPID;
    // A sibling gets the signal that we have ourselves.
    clone_args request{.flags = flags | CLONE_INTO_CGROUP,
                       .exit_signal = (flags & CLONE_PARENT) != 0 ? 0U : SIGCHLD,
                       .cgroup = static_cast<uint64_t>(cgroup)};
    const long pid = cgroup < 0 ? syscall(SYS_clone, flags | SIGCHLD, nullptr, nullptr, nullptr, nullptr)
                                : syscall(SYS_clone3, &request, sizeof request);
    if (pid == 0) kind.make(std::move(socket))->run();
    return static_cast<pid_t>(pid);
}

Action start_of(const InitKind& kind) {
    return kind.has_namespaces ? Action(Step::create_namespaces) : Action("start init");
}

}  // namespace

InitProcess clone_init(const InitKind& kind, int cgroup) {
    auto [ours, theirs] = make_socket_pair();
    return {check(clone_as_init(kind, std::move(theirs), cgroup, 0), start_of(kind)), std::move(ours)};
}

InitProcess spawn_init(const InitKind& kind, int cgroup) {
    // Without a pid namespace, a killed init leaves its tree to us.
    if (!kind.has_namespaces) check(prctl(PR_SET_CHILD_SUBREAPER, 1), Step::adopt_orphans);
    auto [ours, theirs] = make_socket_pair();
    Pipe report = make_pipe();
    const std::array passed{theirs.get(), report.write.get(), cgroup};
    std::vector<std::string> words{init_starter_name, std::string(kind.name)};
    for (const int descriptor : passed) words.push_back(std::to_string(descriptor));
    const std::vector<char*> arguments = to_pointers(words);
    const std::array<char*, 1> no_environment{};

    const pid_t starter = check(fork(), "start init");
    // Its exit code is an errno.
    if (starter == 0) {
        for (const int descriptor : passed) {
            if (descriptor >= 0 && fcntl(descriptor, F_SETFD, 0) < 0) _exit(errno);
        }
        execve("/proc/self/exe", arguments.data(), no_environment.data());
        _exit(errno);
    }
    report.write.reset();
    int status = 0;
    check(retry_on_eintr([&] { return waitpid(starter, &status, 0); }), "start init");
    if (status != 0) throw SystemError(start_of(kind), WIFEXITED(status) ? WEXITSTATUS(status) : ECANCELED);
    pid_t init = 0;
    if (check(read(report.read.get(), &init, sizeof init), "start init") != sizeof init)
        fail("cannot start init");
    return {init, std::move(ours)};
}

void run_init_starter(const InitKind& kind, int socket, int report, int cgroup) {
    const pid_t init = clone_as_init(kind, Fd(socket), cgroup, CLONE_PARENT);
    _exit(init < 0 || write(report, &init, sizeof init) < 0 ? errno : 0);
}

}  // namespace agentbox
