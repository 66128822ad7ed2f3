#include "nesting/keeper.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "nesting/outer.hpp"
#include "sys/event_loop.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::nesting {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view step = "start a nested supervisor";
constexpr auto time_for_watchdogs = 10s;  // they keep the changes of a supervisor that was killed
constexpr int passed_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH};

void vet(const Request& request, const std::vector<Fd>& descriptors) {
    if (request.numbers.size() != descriptors.size())
        fail("cannot pass descriptors to the nested sandbox; raise 'ulimit -n'");
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (!contains(request.numbers, stream)) fail("a standard stream is a folder; redirect it");
    }
    for (size_t i = 0; i < descriptors.size(); ++i) {
        struct stat status {};
        check(fstat(descriptors[i].get(), &status), step);
        // By way of /proc/self/fd, a folder from elsewhere would lead past the sandbox's mounts.
        if (S_ISDIR(status.st_mode) || request.numbers[i] < 0 || request.numbers[i] > highest_passed_number)
            fail("descriptor {} cannot be passed to a nested sandbox; close it", request.numbers[i]);
    }
}

/// Puts the client's descriptors where it has them, and closes all others but the one that it returns.
Fd take_descriptors(const std::vector<int>& numbers, std::vector<int> sources, int kept) {
    sources.push_back(kept);
    const int spare = 1 + std::max(std::ranges::max(numbers), std::ranges::max(sources));
    check(close_range(spare, ~0U, 0), step);
    for (int& source : sources) source = check(fcntl(source, F_DUPFD_CLOEXEC, spare), step);
    check(close_range(0, spare - 1, 0), step);
    for (size_t i = 0; i < numbers.size(); ++i) {
        check(dup3(sources[i], numbers[i], numbers[i] > STDERR_FILENO ? O_CLOEXEC : 0), step);
        close(sources[i]);
    }
    return Fd(sources.back());
}

/// Makes this process what the client would have been.
void take_place_of_client(const Request& request) {
    check(setpgid(0, 0), step);  // or the kernel would not let it suspend itself
    check(chdir(request.folder.c_str()), "enter the current folder", request.folder);
    umask(request.mask);
    for (const int number : request.ignored_signals) std::signal(number, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    check(sigprocmask(SIG_SETMASK, &none, nullptr), step);
}

class Keeper {
public:
    Keeper(const KeepersLinks& links, const Ceiling& ceiling, RunCommand run)
        : links_(links), ceiling_(ceiling), run_(run) {}

    /// Gives the client's exit code, once nothing is left to wait for.
    int serve() {
        sigset_t child_changed;
        sigemptyset(&child_changed);
        sigaddset(&child_changed, SIGCHLD);
        const Fd children(check(signalfd(-1, &child_changed, SFD_CLOEXEC | SFD_NONBLOCK), step));
        for (Poller poller; !is_over_; poller.wait()) {
            poller.on_readable(links_.supervisor.descriptor(), [this] { hear_supervisor(); });
            if (!links_.client.has_ended())
                poller.on_readable(links_.client.descriptor(), [this] { hear_client(); });
            poller.on_readable(children.get(), [&] {
                signalfd_siginfo unused{};
                if (read(children.get(), &unused, sizeof unused) > 0) reap();
            });
            // A timer can be set to deliver SIGCONT, so stopping once is not enough.
            if (is_paused_) poller.at(Clock::now() + 20ms, [this] { kill(-1, is_paused_ ? SIGSTOP : 0); });
            if (last_moment_) poller.at(*last_moment_, [this] { is_over_ = true; });
        }
        return exit_code_;
    }

private:
    void hear_supervisor() {
        while (const auto received = links_.supervisor.receive()) {
            is_paused_ = std::get<Pause>(received->message).is_wanted;
            kill(-1, is_paused_ ? SIGSTOP : SIGCONT);
        }
        if (links_.supervisor.has_ended()) _exit(EXIT_FAILURE);
    }

    /// One message at a time, so that a flood cannot keep us from the supervisor's.
    void hear_client() {
        const auto received = links_.client.receive();
        if (links_.client.has_ended()) {
            is_over_ = !nested_;
            return signal_nested(SIGKILL);
        }
        if (!received) return;
        const auto* signal = std::get_if<Signal>(&received->message);
        if (const auto* request = std::get_if<Request>(&received->message); request != nullptr && !nested_) {
            start(*request, received->descriptors);
        } else if (signal != nullptr && contains(passed_signals, signal->number)) {
            if (!is_paused_ || signal->number != SIGCONT) signal_nested(signal->number);
        } else {
            fail("the client sent a message out of turn");
        }
    }

    void signal_nested(int number) const {
        if (nested_ && !last_moment_) kill(*nested_, number);
    }

    void start(const Request& request, const std::vector<Fd>& descriptors) {
        vet(request, descriptors);
        nested_ = check(fork(), step);
        if (*nested_ != 0) return;
        try {
            Fd reports =
                take_descriptors(request.numbers, numbers_of(descriptors), links_.reports.descriptor());
            take_place_of_client(request);
            Outer outer(std::move(reports), ceiling_, request);
            _exit(run_(request.arguments));
        } catch (const std::exception& error) {
            notice(error.what());
            _exit(exit_code::refused);
        }
    }

    void reap() {
        int status = 0;
        pid_t child = 0;
        while ((child = waitpid(-1, &status, __WALL | WNOHANG | WUNTRACED)) > 0) {
            if (child != nested_ || last_moment_) continue;
            if (WIFSTOPPED(status)) {
                if (WSTOPSIG(status) == SIGTSTP) links_.client.send_if_room(Stopped{});
                continue;
            }
            exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : exit_code::signal_base + WTERMSIG(status);
            last_moment_ = Clock::now() + (WIFEXITED(status) ? 0s : time_for_watchdogs);
        }
        is_over_ |= nested_ && child < 0;
    }

    KeepersLinks links_;
    const Ceiling& ceiling_;
    RunCommand run_;
    std::optional<pid_t> nested_;                   ///< the nested supervisor
    std::optional<Clock::time_point> last_moment_;  ///< set once that has been reaped
    int exit_code_ = exit_code::killed;
    bool is_paused_ = false;
    bool is_over_ = false;
};

}  // namespace

void keep(const KeepersLinks& links, const Ceiling& ceiling, RunCommand run) {
    // kill(-1) would reach much further from anywhere else.
    if (getpid() != 1) fail("cannot {}: it has no pid namespace", step);
    const int code = Keeper(links, ceiling, run).serve();
    kill(-1, SIGKILL);
    while (waitpid(-1, nullptr, __WALL) > 0) {
    }
    // First, so that the client's next run finds this one's place free.
    shutdown(links.reports.descriptor(), SHUT_WR);
    links.client.send_if_room(Over{code});
    _exit(EXIT_SUCCESS);
}

}  // namespace agentbox::nesting
