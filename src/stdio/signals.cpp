#include "stdio/signals.hpp"

#include <sys/signalfd.h>

#include "core/base/error.hpp"

namespace agentbox {

SignalInbox::SignalInbox() {
    std::signal(SIGCHLD, SIG_DFL);  // if the caller ignores it, nobody could wait for anything
    sigset_t wanted;
    sigemptyset(&wanted);
    for (const int number :
         {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH}) {
        sigaddset(&wanted, number);
    }
    descriptor_ = Fd(check(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"));
    sigset_t all;
    sigfillset(&all);
    check(sigprocmask(SIG_BLOCK, &all, &callers_mask_), "block signals");
}

SignalInbox::~SignalInbox() {
    // What is pending was meant for the command, or came from a write that has already failed.
    sigset_t all;
    sigfillset(&all);
    const timespec no_wait{};
    while (sigtimedwait(&all, nullptr, &no_wait) > 0) {
    }
    sigprocmask(SIG_SETMASK, &callers_mask_, nullptr);
}

std::optional<int> SignalInbox::next() const {
    signalfd_siginfo signal{};
    if (read(descriptor_.get(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
    return signal.ssi_signo;
}

bool is_ignored(int signal) {
    struct sigaction action {};
    return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void suspend_self(bool whole_job) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    // Not SIGSTOP: the kernel drops SIGTSTP where no shell is left to continue us.
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, nullptr);
    sigprocmask(SIG_BLOCK, &stop, nullptr);
}

}  // namespace agentbox
