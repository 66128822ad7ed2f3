#include "privsep/parser.hpp"

#include <poll.h>
#include <seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <memory>

#include "core/base/argv.hpp"
#include "core/base/files.hpp"
#include "core/wire.hpp"

namespace agentbox::privsep {
namespace {

constexpr int link_descriptor = 3;
constexpr size_t largest_answer = size_t{32} << 20;
constexpr int most_silent_seconds = 120;

const Parser* parsers = nullptr;

void allow_only_computing() {
    const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
    int result = filter ? 0 : -ENOMEM;
    for (const int call : {SCMP_SYS(recvmsg), SCMP_SYS(sendmsg), SCMP_SYS(poll), SCMP_SYS(ppoll),
                           SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(mremap), SCMP_SYS(munmap), SCMP_SYS(futex),
                           SCMP_SYS(setitimer), SCMP_SYS(exit_group)}) {
        if (result == 0) result = seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, call, 0);
    }
    if (result == 0) result = seccomp_load(filter.get());
    if (result < 0) throw SystemError("confine a parser with seccomp", -result);
}

void confine() {
    constexpr std::string_view step = "confine a parser";
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), step);
    check(close_range(0, link_descriptor - 1, 0), step);
    check(close_range(link_descriptor + 1, INT32_MAX, 0), step);  // gVisor takes no greater number
    // A parser may bound its own CPU time. Other signals stay blocked if the parent is putting them off.
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGVTALRM);
    sigprocmask(SIG_UNBLOCK, &timer, nullptr);
    signal(SIGVTALRM, SIG_DFL);
    allow_only_computing();
}

}  // namespace

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    return wire::decode<Message>(bytes, "a parser");
}

std::string Parent::receive() const {
    auto received = link_.wait_and_receive();
    if (!received) _exit(EXIT_SUCCESS);
    return std::move(received->message.bytes);
}

void Parent::send(std::string answer) const {
    if (!link_.send({std::move(answer)})) _exit(EXIT_FAILURE);
}

Parser::Parser(const char* its_name, void (*its_parse)(const Parent&)) noexcept
    : name(its_name), parse(its_parse), next(std::exchange(parsers, this)) {}

void run_if_parser() {
    const Parser* parser = parsers;
    while (parser != nullptr && std::strcmp(program_invocation_name, parser->name) != 0)
        parser = parser->next;
    if (parser == nullptr) return;
    Link link(Fd(link_descriptor), UINT32_MAX);
    try {
        confine();
        parser->parse(Parent(link));
    } catch (const std::exception& error) {
        link.send({error.what(), true});
    }
    _exit(EXIT_SUCCESS);
}

Stopped::Stopped(int its_signal)
    : Error(fmt::format("the confined parser was stopped ({}); check this machine's limits, and the source",
                        strsignal(its_signal))),
      signal(its_signal) {}

Process::Process(const Parser& parser) : Process(parser, make_socket_pair()) {}

Process::Process(const Parser& parser, std::pair<Fd, Fd> sockets)
    : link_(std::move(sockets.first), largest_answer) {
    const timeval patience{.tv_sec = most_silent_seconds};
    setsockopt(link_.descriptor(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets.second.get(), link_descriptor);
    const std::vector<std::string> arguments{parser.name};
    const std::array<char*, 1> environment{};
    const int error = posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, to_pointers(arguments).data(),
                                  environment.data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw SystemError("start a confined parser", error);
}

void Process::send(std::string request) {
    if (!link_.send({std::move(request)})) shutdown(link_.descriptor(), SHUT_RDWR);
}

std::string Process::receive() {
    // A second at a time, so that a pause by Ctrl-Z costs only one.
    for (int silent_seconds = 0; silent_seconds < most_silent_seconds && !link_.has_ended();) {
        pollfd readable{link_.descriptor(), POLLIN, 0};
        if (poll(&readable, 1, 1000) == 0) ++silent_seconds;
        auto received = link_.receive();
        constexpr size_t longest_failure = 1000;
        if (received && received->message.is_failure)
            throw Error(received->message.bytes.substr(0, longest_failure));
        if (received) return std::move(received->message.bytes);
    }
    throw Stopped(end());
}

int Process::end() {
    int status = 0;
    const pid_t pid = std::exchange(pid_, 0);
    if (pid != 0 && kill(pid, SIGKILL) == 0) retry_on_eintr([&] { return waitpid(pid, &status, 0); });
    return WIFSIGNALED(status) ? WTERMSIG(status) : SIGKILL;
}

}  // namespace agentbox::privsep
