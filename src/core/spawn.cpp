#include "core/spawn.hpp"

#include <sched.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/argv.hpp"
#include "core/base/error.hpp"
#include "core/base/strings.hpp"
#include "core/confine.hpp"

namespace agentbox {
namespace {

int open_peer(int master) {
    constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    const int peer = ioctl(master, TIOCGPTPEER, flags);
    unsigned number = 0;
    if (peer >= 0 || errno != ENOTTY || ioctl(master, TIOCGPTN, &number) < 0) return peer;
    return open(fmt::format("/dev/pts/{}", number).c_str(), flags);  // gVisor has only the older way
}

/// Makes a pseudo-terminal our own. With us leading the session, the command's group is not
/// orphaned, and Ctrl-Z can stop it.
int open_terminal(const protocol::Spawn& request, const Channel& supervisor) {
    constexpr std::string_view step = "open a pseudo-terminal";
    const Fd master(check(open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC), step));
    check(unlockpt(master.get()), step);
    const int terminal = check(open_peer(master.get()), step);
    check(tcsetattr(terminal, TCSANOW, &request.terminal_settings), step);
    check(ioctl(terminal, TIOCSWINSZ, &request.terminal_size), step);
    check(ioctl(terminal, TIOCSCTTY, 0), step);
    check(dup2(terminal, STDIN_FILENO), step);  // where Jobs asks who is in the foreground
    if (!supervisor.send(protocol::TerminalOpened{request.job}, {master.get()})) throw_if_crowded();
    return terminal;  // open for as long as we live, so that the master never sees a hang-up early
}

/// execvp says EACCES if any folder on PATH is closed to us, even when the program is in none.
bool program_exists(const std::string& name) {
    if (name.find('/') != std::string::npos) return access(name.c_str(), F_OK) == 0;
    const char* path = getenv("PATH");
    return !name.empty() && any_of(split(path != nullptr ? path : "", ':'), [&](std::string_view folder) {
        return access(fmt::format("{}/{}", folder, name).c_str(), F_OK) == 0;
    });
}

/// Runs in init's memory while init waits, which spares copying it, and leaves any failure there.
struct Child {
    const Spec& spec;
    const BeforeExec& before_exec;
    const protocol::Spawn& request;
    std::array<int, 3> streams;
    int terminal;
    std::vector<char*> arguments;

    std::exception_ptr setup_failure;
    std::optional<protocol::ExecFailed> exec_failure;

    void prepare() const {
        check(setpgid(0, 0), "create a process group");
        if (terminal >= 0) check(tcsetpgrp(terminal, getpid()), "take the terminal");
        for (int stream = 0; stream < std::ssize(streams); ++stream)
            check(dup2(streams[stream], stream), "connect the streams");
        check(chdir(request.folder.c_str()), Step::enter_start_folder, request.folder);
        // gVisor takes no greater number.
        check(close_range(STDERR_FILENO + 1, INT32_MAX, CLOSE_RANGE_CLOEXEC), "close inherited descriptors");
        if (before_exec) before_exec(terminal);
        apply_process_limits(spec.limits);
        sigset_t none;
        sigemptyset(&none);
        check(sigprocmask(SIG_SETMASK, &none, nullptr), "unblock signals");
        if (!spec.seccomp.denials.empty()) load_filter(spec.seccomp.denials);
    }

    static int run(void* self) {
        Child& child = *static_cast<Child*>(self);
        try {
            child.prepare();
            execvp(child.arguments[0], child.arguments.data());
            const int error = errno;
            child.exec_failure = {error, program_exists(child.request.arguments[0]), child.request.job};
        } catch (...) {
            child.setup_failure = std::current_exception();
        }
        _exit(EXIT_FAILURE);
    }
};

}  // namespace

std::optional<pid_t> spawn_command(const Spec& spec, const Channel& supervisor,
                                   const protocol::Spawn& request, const std::vector<Fd>& passed,
                                   const BeforeExec& before_exec) {
    Child child{spec,
                before_exec,
                request,
                {},
                request.with_terminal ? open_terminal(request, supervisor) : -1,
                to_pointers(request.arguments)};
    Fd null;
    size_t next_passed = 0;
    for (size_t i = 0; i < child.streams.size(); ++i) {
        switch (request.streams[i]) {
            case protocol::Stream::passed: child.streams[i] = passed.at(next_passed++).get(); break;
            case protocol::Stream::terminal: child.streams[i] = child.terminal; break;
            case protocol::Stream::null:
                if (!null) null = Fd(check(open("/dev/null", O_RDWR | O_CLOEXEC), "open", "/dev/null"));
                child.streams[i] = null.get();
                break;
        }
    }

    // execvp searches the PATH in `environ`, and copies the arguments to the stack to run a script.
    std::vector<char*> environment = to_pointers(request.environment);
    const size_t stack_size = (size_t{64} << 10) + child.arguments.size() * 2 * sizeof(char*);
    const auto stack = std::make_unique_for_overwrite<char[]>(stack_size);
    environ = environment.data();
    const pid_t pid = clone(Child::run, stack.get() + stack_size, CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
    environ = nullptr;
    check(pid, "start the command");

    if (child.setup_failure) std::rethrow_exception(child.setup_failure);
    if (!child.exec_failure) return pid;
    supervisor.send(*child.exec_failure);
    return std::nullopt;
}

}  // namespace agentbox
