// The `agentbox run` that the command starts. It has the command's rights, and decides nothing.

#include "nesting/client.hpp"

#include <sys/un.h>
#include <termios.h>

#include <array>
#include <climits>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "host/enclosure.hpp"
#include "nesting/protocol.hpp"
#include "stdio/signals.hpp"
#include "sys/event_loop.hpp"
#include "sys/notice.hpp"

namespace agentbox::nesting {
namespace {

Fd connect_to_outer() {
    Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
    sockaddr_un address{.sun_family = AF_UNIX};
    std::string_view(nesting_socket).copy(address.sun_path, sizeof address.sun_path - 1);
    if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
        fail("{}; run the command directly, or leave unix sockets open to agentbox",
             SystemError("ask the outer sandbox for a nested one", errno).what());
    }
    return socket;
}

bool is_in_background() {
    const pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground >= 0 && foreground != getpgrp();
}

Request describe(std::span<const std::string> arguments) {
    Request request{.arguments = {arguments.begin(), arguments.end()}, .mask = umask(0)};
    umask(request.mask);
    for (char** entry = environ; *entry != nullptr; ++entry) request.environment.emplace_back(*entry);
    std::array<char, PATH_MAX> folder;
    if (getcwd(folder.data(), folder.size()) == nullptr) throw SystemError("find the current folder", errno);
    request.folder = folder.data();
    for (int number = 1; number < SIGRTMIN; ++number) {
        if (is_ignored(number)) request.ignored_signals.push_back(number);
    }
    // Beyond the streams, for `-p <(...)` and `--result /dev/fd/3`.
    for (int number = 0; number <= highest_passed_number; ++number) {
        struct stat status {};
        if (fcntl(number, F_GETFD) == 0 && fstat(number, &status) == 0 && !S_ISDIR(status.st_mode))
            request.numbers.push_back(number);
    }
    return request;
}

class Client {
public:
    explicit Client(std::span<const std::string> arguments) {
        const Request request = describe(arguments);
        std::vector<int> descriptors = request.numbers;
        // Job control cannot keep a process of another session from the keyboard, so we do.
        const Fd null = is_in_background() ? open_at(AT_FDCWD, "/dev/null", O_RDONLY) : Fd();
        if (null) descriptors.front() = null.get();
        // A refusal may have closed the connection already, and still waits to be read.
        if (!keeper_.send(request, descriptors) && errno != EPIPE && errno != ECONNRESET)
            throw SystemError("ask the outer sandbox for a nested one", errno);
    }

    int wait() {
        for (Poller poller; !over_ && !keeper_.has_ended(); poller.wait()) {
            poller.on_readable(keeper_.descriptor(), [this] { hear(); });
            poller.on_readable(signals_.descriptor(), [this] { pass_on_signals(); });
        }
        if (over_ && over_->refusal) throw Error(*over_->refusal);
        if (over_) return over_->exit_code;
        if (has_keyboard_) tcsetattr(STDIN_FILENO, TCSANOW, &settings_);
        notice("the outer sandbox's supervisor has killed this nested one; its own messages say why");
        return exit_code::killed;
    }

private:
    void hear() {
        while (auto received = keeper_.receive()) {
            if (auto* over = std::get_if<Over>(&received->message)) {
                over_ = std::move(*over);
                return;
            }
            suspend();
        }
    }

    void pass_on_signals() {
        while (const auto number = signals_.next()) {
            if (*number == SIGTSTP) resumed_at_.reset();
            if (*number == SIGCONT && was_asked_to_suspend_) resumed_at_ = Clock::now();
            if (*number == SIGTSTP || *number == SIGCONT) was_asked_to_suspend_ = *number == SIGTSTP;
            keeper_.send(Signal{*number});
        }
    }

    void suspend() {
        pass_on_signals();
        // The news may come after our job has been continued, and nobody would continue it again.
        const bool is_late =
            resumed_at_ && Clock::now() - *std::exchange(resumed_at_, {}) < std::chrono::seconds(5);
        if (!is_late) suspend_self(!std::exchange(was_asked_to_suspend_, false));
        if (has_keyboard_) wait_for_foreground();
        keeper_.send(Signal{SIGCONT});
    }

    /// In the background, tcdrain stops us by SIGTTOU until `fg`.
    static void wait_for_foreground() {
        sigset_t stop;
        sigemptyset(&stop);
        sigaddset(&stop, SIGTTOU);
        sigprocmask(SIG_UNBLOCK, &stop, nullptr);
        tcdrain(STDIN_FILENO);
        sigprocmask(SIG_BLOCK, &stop, nullptr);
    }

    SignalInbox signals_;
    Link keeper_{connect_to_outer()};
    termios settings_{};
    bool has_keyboard_ = tcgetattr(STDIN_FILENO, &settings_) == 0 && !is_in_background();
    bool was_asked_to_suspend_ = false;
    std::optional<Clock::time_point> resumed_at_;
    std::optional<Over> over_;
};

}  // namespace

bool is_offered() {
    struct stat status {};
    return stat(nesting_socket, &status) == 0 && S_ISSOCK(status.st_mode);
}

int ask_for_sibling(std::span<const std::string> arguments) {
    return Client(arguments).wait();
}

}  // namespace agentbox::nesting
