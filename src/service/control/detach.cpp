#include "service/control/detach.hpp"

#include <sys/wait.h>

#include <csignal>

#include "sys/files.hpp"
#include "sys/notice.hpp"

namespace agentbox::service {
namespace {

Fd keep_only(Fd link) {
    constexpr int place = STDERR_FILENO + 1;
    const int old = link.release();
    if (old != place) check(dup3(old, place, O_CLOEXEC), "close inherited descriptors");
    check(close_range(place + 1, ~0U, 0), "close inherited descriptors");
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) silence(stream);
    return Fd(place);
}

[[noreturn]] void live(Fd link, const std::function<void(control::Link&)>& life) noexcept {
    control::Link parent(keep_only(std::move(link)));
    try {
        life(parent);
    } catch (const std::exception& error) {
        parent.post(control::Refused::from(error));
    }
    _exit(EXIT_SUCCESS);  // no destructor of the parent's may run here
}

}  // namespace

void silence(int stream) {
    const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    if (null) dup2(null.get(), stream);
}

Forked fork_linked(const std::function<void(control::Link&)>& life) {
    auto [ours, theirs] = make_socket_pair();
    const pid_t pid = check(fork(), "start a supervisor");
    if (pid == 0) live(std::move(theirs), life);
    return {pid, control::Link(std::move(ours))};
}

std::pair<Forked, Description> detach(const std::function<void(control::Link&)>& life, Kinship kinship) {
    Forked child = fork_linked([&](control::Link& starter) {
        if (kinship == Kinship::orphan && check(fork(), "start a supervisor") > 0) return;
        check(setsid(), "leave the caller's session");
        for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
        life(starter);
    });
    if (kinship == Kinship::orphan) waitpid(child.pid, nullptr, 0);
    control::Refused refusal{"the supervisor was killed during set-up"};
    while (auto received = child.link.wait_and_receive()) {
        if (auto* described = std::get_if<control::Described>(&received->message))
            return {std::move(child), std::move(described->description)};
        if (const auto* news = std::get_if<control::Notice>(&received->message)) notice(news->line);
        if (const auto* refused = std::get_if<control::Refused>(&received->message)) refusal = *refused;
    }
    if (kinship == Kinship::child) waitpid(child.pid, nullptr, 0);
    refusal.rethrow();
}

}  // namespace agentbox::service
