#include "privsep/parser.hpp"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "core/base/files.hpp"
#include "core/confine.hpp"
#include "core/framing.hpp"
#include "core/wire.hpp"
#include "seccomp/compile.hpp"
#include "sys/event_loop.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox::privsep {
namespace {

constexpr size_t largest_answer = size_t{32} << 20;
constexpr uint64_t most_memory = uint64_t{1} << 30;
constexpr Clock::duration patience = std::chrono::seconds(120);  // for one message, however it trickles

const Parser* parsers = nullptr;

void confine_parser() {
    constexpr std::string_view step = "confine a parser";
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), step);
    check(close_range(0, link_descriptor - 1, 0), step);
    apply_process_limits({});  // no core file, which would hold what the parser chooses
    limit_memory(most_memory);
    const std::vector<seccomp::Rule> allowed{
        {"poll ppoll brk mmap mremap munmap futex setitimer exit_group", SCMP_ACT_ALLOW},
        {"recvmsg sendmsg", SCMP_ACT_ALLOW, {{2, SCMP_CMP_MASKED_EQ, MSG_OOB, 0}}}};
    Spec spec;
    spec.seccomp.walls = {seccomp::compile(allowed, SCMP_ACT_ERRNO(EPERM))};
    confine(spec, false);
}

/// Gives the time that it took. A second at most, so that a pause by Ctrl-Z costs only one.
Clock::duration wait_for(const Link& link, short events) {
    const auto began = Clock::now();
    pollfd wanted{link.descriptor(), events, 0};
    poll(&wanted, 1, 1000);
    return std::min<Clock::duration>(Clock::now() - began, std::chrono::seconds(1));
}

}  // namespace

void limit_memory(uint64_t bytes) {
    // A sanitizer reserves terabytes at the start.
    const uint64_t mapped = keyed_number(read_process_file(getpid(), "status"), "VmSize:").value_or(0) << 10;
    rlimit limit{};
    check(getrlimit(RLIMIT_AS, &limit), "read the limit on", "memory");
    limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(mapped + bytes, limit.rlim_cur);
    check(setrlimit(RLIMIT_AS, &limit), "set the limit on", "memory");
}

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

Child::Child(const char* name) {
    auto [ours, theirs] = make_socket_pair();
    link = std::move(ours);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), link_descriptor);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, link_descriptor + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    // It has no terminal, and blocks every signal but the one by which a parser bounds its CPU time.
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    sigdelset(&all, SIGVTALRM);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    const std::array<char*, 2> arguments{const_cast<char*>(name)};
    const std::array<char*, 1> no_environment{};
    const int error =
        posix_spawn(&pid_, "/proc/self/exe", &actions, &attributes, arguments.data(), no_environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw SystemError("start", error, name);
}

int Child::end() {
    int status = 0;
    const pid_t pid = std::exchange(pid_, 0);
    if (pid != 0 && kill(pid, SIGKILL) == 0) retry_on_eintr([&] { return waitpid(pid, &status, 0); });
    return WIFSIGNALED(status) ? WTERMSIG(status) : SIGKILL;
}

void run_if_parser() {
    const Parser* parser = parsers;
    while (parser != nullptr && std::strcmp(program_invocation_name, parser->name) != 0)
        parser = parser->next;
    if (parser == nullptr) return;
    Link link(Fd(link_descriptor), UINT32_MAX);
    try {
        confine_parser();
        parser->parse(Parent(link));
    } catch (const std::bad_alloc&) {
        link.send(
            {fmt::format("the input needs more than the {}G of memory that a parser gets; do not trust it",
                         most_memory >> 30),
             true});
    } catch (const std::exception& error) {
        link.send({error.what(), true});
    }
    _exit(EXIT_SUCCESS);
}

Stopped::Stopped(int its_signal)
    : Error(fmt::format("the confined parser was stopped ({}); check this machine's limits, and the source",
                        strsignal(its_signal))),
      signal(its_signal) {}

Process::Process(const Parser& parser) : child_(parser.name), link_(std::move(child_.link), largest_answer) {}

void Process::send(std::string request) {
    const std::string frame = framed(encode({std::move(request)}));
    std::string_view rest = frame;
    for (auto left = patience; left.count() > 0; left -= wait_for(link_, POLLOUT)) {
        const ssize_t sent =
            ::send(link_.descriptor(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent == std::ssize(rest)) return;
        if (sent < 0 && errno != EAGAIN) break;
        rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
    shutdown(link_.descriptor(), SHUT_RDWR);
}

std::string Process::receive() {
    for (auto left = patience; left.count() > 0 && !link_.has_ended();) {
        left -= wait_for(link_, POLLIN);
        auto received = link_.receive();
        constexpr size_t longest_failure = 1000;
        if (received && received->message.is_failure)
            throw Error(received->message.bytes.substr(0, longest_failure));
        if (received) return std::move(received->message.bytes);
    }
    throw Stopped(child_.end());
}

}  // namespace agentbox::privsep
