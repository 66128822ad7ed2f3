// Runs agentbox, and makes one system call of one of its tasks fail.
//
//   fail_call REPORT TASK CALL NTH ERRNO PROGRAM [ARG...]
//
// strace's injection counts in every task at once, so it cannot fail init's third open and spare the
// supervisor's. Here a task is named by its descent: 0 is PROGRAM, and 0.1 the first process or thread that
// it starts. The sandboxed command's own calls are left alone. REPORT gets these lines:
//
//   call TASK CALL NTH PATH    each call until the command ends, when NTH is 0
//   failed TASK CALL NTH PATH  the call that was made to fail
//   started                    the command was executed
//   crashed TASK SIGNAL
//   hung                       some task outlived the patience
//
// It exits with PROGRAM's code once every task is gone, and whatever is left dies with it.

#include <seccomp.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <map>
#include <string>

namespace {

constexpr unsigned patience_seconds = 30;

struct Fault {
    std::string task;
    std::string call;
    int nth = 0;
    int error = 0;
};

struct Task {
    std::string name;  ///< empty until its parent has reported it
    int children = 0;
    std::map<std::string, int> calls;
    bool is_failing = false;
    bool is_command = false;
    bool is_in_libc = false;  ///< a fresh agentbox that is to start init, before its first call of its own
};

void set_register(pid_t pid, size_t offset, long value) {
    ptrace(PTRACE_POKEUSER, pid, offset, value);
}

std::string exe_of(pid_t pid) {
    return "/proc/" + std::to_string(pid) + "/exe";
}

std::string name_of_call(uint64_t number) {
    char* known = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, static_cast<int>(number));
    std::string name = known != nullptr ? known : std::to_string(number);
    free(known);
    return name;
}

/// The first of a call's arguments that points at text, which is only there to make the report readable.
std::string path_in(pid_t pid, const __ptrace_syscall_info& info) {
    for (const uint64_t address : {info.entry.args[0], info.entry.args[1]}) {
        std::array<char, 256> bytes{};
        const iovec here{bytes.data(), bytes.size() - 1};
        const iovec there{reinterpret_cast<void*>(address), here.iov_len};
        process_vm_readv(pid, &here, 1, &there, 1, 0);
        std::string text = bytes.data();
        if (!text.empty() &&
            std::all_of(text.begin(), text.end(), [](unsigned char c) { return isgraph(c); }))
            return text;
    }
    return "-";
}

class Tracer {
public:
    Tracer(FILE* report, Fault fault, pid_t program)
        : report_(report), fault_(std::move(fault)), program_(program) {
        tasks_[program].name = "0";
    }

    int follow() {
        int status = 0;
        int code = EXIT_FAILURE;
        for (pid_t pid = 0; (pid = waitpid(-1, &status, __WALL)) > 0;) {
            if (WIFSTOPPED(status)) {
                on_stop(pid, WSTOPSIG(status), status >> 16);
                continue;
            }
            if (pid == program_) code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            if (tasks_[pid].is_command) is_listing_ = false;
            tasks_.erase(pid);
        }
        if (errno == EINTR) fprintf(report_, "hung\n");
        return code;
    }

private:
    void on_stop(pid_t pid, int signal, int event) {
        Task& task = tasks_[pid];
        if (task.name.empty()) return;  // it waits for its name
        if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE) {
            name_child(pid, task);
        } else if (event == PTRACE_EVENT_EXEC) {
            std::error_code unknown;
            task.is_in_libc =
                pid != program_ && std::filesystem::equivalent(exe_of(pid), exe_of(program_), unknown);
            task.is_command = pid != program_ && !task.is_in_libc;
            is_listing_ = fault_.nth == 0;
            if (task.is_command) fprintf(report_, "started\n");
        } else if (signal == (SIGTRAP | 0x80)) {
            on_call(pid, task);
        } else if (event == 0) {
            if (signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL) {
                fprintf(report_, "crashed %s %d\n", task.name.c_str(), signal);
                exit(EXIT_FAILURE);
            }
            return resume(pid, signal);
        }
        resume(pid, 0);
    }

    void name_child(pid_t pid, Task& parent) {
        unsigned long number = 0;
        ptrace(PTRACE_GETEVENTMSG, pid, nullptr, &number);
        const auto child = static_cast<pid_t>(number);
        const bool is_waiting = tasks_.contains(child);
        tasks_[child] = {.name = parent.name + '.' + std::to_string(++parent.children),
                         .is_command = parent.is_command};
        if (is_waiting) resume(child, 0);
    }

    void on_call(pid_t pid, Task& task) {
        __ptrace_syscall_info info{};
        ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof info, &info);
        if (info.op != PTRACE_SYSCALL_INFO_ENTRY) {
            if (task.is_failing) set_register(pid, offsetof(user, regs.rax), -fault_.error);
            task.is_failing = false;
            return;
        }
        const std::string call = name_of_call(info.entry.nr);
        if (call.starts_with("clone")) task.is_in_libc = false;
        if (task.is_in_libc) return;
        const int nth = ++task.calls[call];
        task.is_failing = task.name == fault_.task && call == fault_.call && nth == fault_.nth;
        if (task.is_failing || is_listing_) {
            fprintf(report_, "%s %s %s %d %s\n", task.is_failing ? "failed" : "call", task.name.c_str(),
                    call.c_str(), nth, path_in(pid, info).c_str());
        }
        // The kernel skips a call with no number.
        if (task.is_failing) set_register(pid, offsetof(user, regs.orig_rax), -1);
    }

    void resume(pid_t pid, int signal) {
        ptrace(tasks_[pid].is_command ? PTRACE_CONT : PTRACE_SYSCALL, pid, nullptr, signal);
    }

    FILE* report_;
    Fault fault_;
    pid_t program_;
    std::map<pid_t, Task> tasks_;
    bool is_listing_ = false;
};

}  // namespace

int main(int argc, char** argv) {
    constexpr int program_at = 6;
    FILE* report = argc > program_at ? fopen(argv[1], "we") : nullptr;
    std::array<int, 2> go{};
    if (report == nullptr || pipe(go.data()) < 0) {
        fputs("usage: fail_call REPORT TASK CALL NTH ERRNO PROGRAM [ARG...]\n", stderr);
        return EXIT_FAILURE;
    }
    const pid_t program = fork();
    if (program == 0) {
        close(go[1]);
        char byte = 0;
        if (read(go[0], &byte, 1) == 1 && close(go[0]) == 0) execv(argv[program_at], argv + program_at);
        _exit(EXIT_FAILURE);
    }
    const long options = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                         PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    if (ptrace(PTRACE_SEIZE, program, nullptr, options) < 0 || write(go[1], "", 1) != 1) {
        perror("fail_call: cannot trace");
        return EXIT_FAILURE;
    }
    struct sigaction interrupt {};
    interrupt.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupt, nullptr);
    const itimerval alarms{.it_interval = {1, 0}, .it_value = {patience_seconds, 0}};
    setitimer(ITIMER_REAL, &alarms, nullptr);
    return Tracer(report, {argv[2], argv[3], std::stoi(argv[4]), std::stoi(argv[5])}, program).follow();
}
