#include "mcp/ending_signals.hpp"

#include <sys/signalfd.h>

#include <csignal>

#include "core/base/error.hpp"
#include "lifecycle/result.hpp"
#include "stdio/signals.hpp"

namespace agentbox::mcp {

EndingSignals::EndingSignals() {
    sigset_t ending;
    sigemptyset(&ending);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
        if (!is_ignored(number)) sigaddset(&ending, number);
    }
    check(sigprocmask(SIG_BLOCK, &ending, nullptr), "block signals");
    std::signal(SIGPIPE, SIG_IGN);
    signals_ = Fd(check(signalfd(-1, &ending, SFD_CLOEXEC), "watch for signals"));
}

void EndingSignals::watch(Poller& poller) {
    poller.on_readable(signals_.get(), [this] {
        signalfd_siginfo info{};
        if (read(signals_.get(), &info, sizeof info) > 0)
            exit_code_ = exit_code::signal_base + static_cast<int>(info.ssi_signo);
    });
}

}  // namespace agentbox::mcp
