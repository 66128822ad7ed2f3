#include "lifecycle/watchdog.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <thread>

#include "core/base/error.hpp"
#include "core/frames.hpp"
#include "sys/event_loop.hpp"
#include "sys/files.hpp"
#include "sys/notice.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view standing = "s";
constexpr std::string_view failure = "f";  // with the reason behind it
constexpr std::string_view handover = "h";
constexpr std::string_view goodbye = "g";
constexpr std::string_view start_step = "start a watchdog";

/// Init, the command and the clients must each see an end when the supervisor closes it. The numbers stay
/// taken, since the objects that we have inherited still hold them.
void let_go_of_streams(int link) {
    const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    check(null.get(), start_step);
    const Fd table = open_at(AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY);
    for (const DirEntry& entry : list_directory(check(table.get(), start_step))) {
        const int number = std::stoi(entry.name);
        struct stat status {};
        if (number == link || number == STDERR_FILENO) continue;
        check(fstat(number, &status), start_step);
        if (S_ISDIR(status.st_mode)) {
            // Opened anew, it does not share a lock that another thread happens to hold.
            const Fd again = open_at(number, ".", O_RDONLY | O_DIRECTORY);
            if (again) dup3(again.get(), number, O_CLOEXEC);
        } else if (number < STDERR_FILENO) {
            check(dup2(null.get(), number), start_step);
        } else if (!S_ISREG(status.st_mode) && number != null.get()) {
            check(dup3(null.get(), number, O_CLOEXEC), start_step);
        }
    }
}

/// Init ends every other process before its own last thread ends.
void wait_until_gone(pid_t init) {
    const auto last_moment = Clock::now() + 30s;
    for (; Clock::now() < last_moment; std::this_thread::sleep_for(2ms)) {
        const auto stat = stat_of(init);
        if (!stat || (stat->state == 'Z' && keyed_number(read_process_file(init, "status"), "Threads:") == 1))
            return;
    }
}

/// Empty at the end of the stream.
std::string hear(int link, std::vector<Fd>& handed) {
    char word = 0;
    const ssize_t count = receive_with_descriptors(link, &word, 1, handed, 0);
    return std::string(check(count, "keep a watchdog"), word);
}

/// Says that it stands, or else why not.
bool stand_up(int link, int notices) {
    try {
        check(setsid(), start_step);
        prctl(PR_SET_NAME, "agentbox-watch");
        check(dup2(notices, STDERR_FILENO), start_step);
        let_go_of_streams(link);
        if (send_with_descriptors(link, standing, {})) return true;
        throw SystemError(start_step, errno);
    } catch (const std::exception& error) {
        send_with_descriptors(link, fmt::format("{}{}", failure, error.what()), {});
        return false;
    }
}

/// It is born with every signal blocked.
[[noreturn]] void live(int link, const Watchdog::Context& context, const Watchdog::LastStep& step) noexcept {
    try {
        std::vector<Fd> handed;
        std::string word(stand_up(link, context.notices) ? handover : goodbye);
        while (word == handover) word = hear(link, handed);
        if (word != goodbye) {
            wait_until_gone(context.init);
            step(std::move(handed));
        }
    } catch (const std::exception& error) {
        notice(error.what());
    }
    _exit(EXIT_SUCCESS);  // no destructor of the supervisor's may run here
}

}  // namespace

Watchdog::Watchdog(const Context& context, const LastStep& step) {
    auto [ours, theirs] = make_socket_pair();
    pid_ = check(fork(), start_step);
    if (pid_ == 0) live(theirs.get(), context, step);
    theirs.reset();
    link_ = std::move(ours);
    try {
        std::vector<Fd> none;
        const std::string word = hear(link_.get(), none);
        if (word == failure) throw Error(read_all(link_.get()).value_or(""));
        if (word != standing) fail("cannot {}: it was killed", start_step);
    } catch (const Error&) {
        kill(pid_, SIGKILL);
        retry_on_eintr([&] { return waitpid(pid_, nullptr, 0); });
        throw;
    }
}

Watchdog::~Watchdog() {
    link_.reset();
    retry_on_eintr([&] { return waitpid(pid_, nullptr, 0); });
}

void Watchdog::hand(int descriptor) const {
    if (send_with_descriptors(link_.get(), handover, {descriptor}) || errno == EPIPE) return;
    throw SystemError("reach a watchdog", errno);
}

void Watchdog::dismiss() const {
    send_with_descriptors(link_.get(), goodbye, {});
}

}  // namespace agentbox
