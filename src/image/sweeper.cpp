#include "image/sweeper.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "core/base/error.hpp"
#include "image/store.hpp"

namespace agentbox::image {
namespace {

sigset_t awaited_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGCHLD}) sigaddset(&signals, number);
    return signals;
}

int wait_and_forward(pid_t child, const sigset_t& signals) {
    int status = 0;
    while (check(waitpid(child, &status, WNOHANG), "wait for the import") == 0) {
        const int number = sigwaitinfo(&signals, nullptr);
        if (number > 0 && number != SIGCHLD) kill(child, number);
    }
    return status;
}

}  // namespace

void sweep_after_exit(const Host& host) {
    const sigset_t signals = awaited_signals();
    sigset_t before;
    signal(SIGCHLD, SIG_DFL);  // if our caller ignores it, there is no status to wait for
    sigprocmask(SIG_BLOCK, &signals, &before);
    const pid_t parent = getpid();
    const pid_t child = check(fork(), "start the import");
    if (child == 0) {
        check(prctl(PR_SET_PDEATHSIG, SIGKILL), "start the import");
        if (getppid() != parent) _exit(EXIT_FAILURE);
        sigprocmask(SIG_SETMASK, &before, nullptr);
        return;
    }
    const int status = wait_and_forward(child, signals);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0) _exit(0);  // it has swept
    { const Store swept_afterwards(host); }
    if (WIFEXITED(status)) _exit(WEXITSTATUS(status));

    const int number = WTERMSIG(status);
    if (sigismember(&signals, number) == 0)
        fail("the import was stopped ({}); check this machine's limits, and the source", strsignal(number));
    // A shell ends its loop only if we die of the signal too.
    sigprocmask(SIG_SETMASK, &before, nullptr);
    raise(number);
    constexpr int signalled = 128;
    _exit(signalled + number);
}

}  // namespace agentbox::image
