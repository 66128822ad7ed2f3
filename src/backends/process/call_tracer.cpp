#include "backends/process/call_tracer.hpp"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "broker/call_listener.hpp"
#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox {
namespace {

constexpr Step step = Step::trace_command;

/// Has a thread that is stopped at a call's entry skip it, and return `result`.
bool skip_call(pid_t thread, long result) {
    user_regs_struct registers{};
    iovec all{&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &all) < 0) return false;
#if defined(__x86_64__)
    registers.orig_rax = -1;
    registers.rax = result;
#elif defined(__aarch64__)
    int no_call = -1;
    iovec number{&no_call, sizeof no_call};
    if (ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &number) < 0) return false;
    registers.regs[0] = result;
#else
#error "skip_call does not know this architecture's registers"
#endif
    return ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &all) == 0;
}

CallVerdict ask(CallRelay& broker, pid_t thread) {
    __ptrace_syscall_info stop{};
    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof stop, &stop) < 0) return ENOSYS;
    seccomp_notif call{.pid = static_cast<uint32_t>(thread),
                       .data = {.nr = static_cast<int>(stop.seccomp.nr), .arch = stop.arch}};
    std::copy(std::begin(stop.seccomp.args), std::end(stop.seccomp.args), call.data.args);
    const auto response = broker.send(call) ? broker.receive() : std::nullopt;
    return response ? response->verdict : ENOSYS;
}

void resume(CallRelay& broker, pid_t thread, int status) {
    const int event = status >> 16;
    const long signal = WSTOPSIG(status);
    if (event == PTRACE_EVENT_SECCOMP) {
        const CallVerdict verdict = ask(broker, thread);
        if (verdict && !skip_call(thread, -*verdict)) kill(thread, SIGKILL);
    }
    // A stop by job control lasts until SIGCONT. With no event, a signal is on its way.
    const bool is_group_stop = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
    ptrace(is_group_stop ? PTRACE_LISTEN : PTRACE_CONT, thread, 0, event == 0 ? signal : 0);
}

[[noreturn]] void become_tracer(int handshake, int calls) {
    // A stream that stayed open here would never end.
    const unsigned low = std::min(handshake, calls);
    const unsigned high = std::max(handshake, calls);
    close_range(0, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    close_range(high + 1, ~0U, 0);
    prctl(PR_SET_NAME, "agentbox-tracer");

    pid_t command = 0;
    if (read(handshake, &command, sizeof command) != sizeof command) _exit(EXIT_FAILURE);
    constexpr long options = PTRACE_O_TRACESECCOMP | PTRACE_O_EXITKILL | PTRACE_O_TRACEFORK |
                             PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    const int error = ptrace(PTRACE_SEIZE, command, 0, options) < 0 ? errno : 0;
    send(handshake, &error, sizeof error, MSG_NOSIGNAL);

    CallRelay broker{Fd(calls)};
    int status = 0;
    for (pid_t thread = 0; (thread = waitpid(-1, &status, __WALL)) > 0;) {
        if (WIFSTOPPED(status)) resume(broker, thread, status);
    }
    _exit(EXIT_SUCCESS);
}

}  // namespace

CallTracer::CallTracer() {
    auto [commands, tracers] = make_socket_pair(SOCK_SEQPACKET);
    auto [listener, relay] = make_socket_pair(SOCK_SEQPACKET);
    tracer_ = check(fork(), step);
    if (tracer_ == 0) become_tracer(tracers.get(), relay.get());
    handshake_ = std::move(commands);
    listener_ = std::move(listener);
}

void CallTracer::submit() const {
    prctl(PR_SET_PTRACER, tracer_);  // only Yama knows it, and needs it
    // This opens init too, whose memory we share, but only to the outer sandbox: Landlock holds our own.
    check(prctl(PR_SET_DUMPABLE, 1), step);
    const pid_t self = getpid();
    int error = ESRCH;
    if (send(handshake_.get(), &self, sizeof self, MSG_NOSIGNAL) < 0 ||
        read(handshake_.get(), &error, sizeof error) < 0) {
        error = errno;
    }
    check(prctl(PR_SET_DUMPABLE, 0), step);
    if (error != 0) throw SystemError(step, error);
}

}  // namespace agentbox
