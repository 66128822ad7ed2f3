#include "gate/supervisor/gate_process.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/error.hpp"
#include "core/base/files.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t largest_message = 16 * 1024;  // and so the bound on every text that the gate sends
constexpr size_t most_unread_messages = 1024;

pid_t spawn_gate(int channel) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, channel_descriptor);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, channel_descriptor + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    // It has no terminal, and takes no signal that can be blocked, such as SIGPIPE.
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    const std::array<char*, 2> arguments{const_cast<char*>(process_name)};
    const std::array<char*, 1> no_environment{};
    pid_t pid = 0;
    const int error =
        posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, arguments.data(), no_environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw SystemError("start it", error);
    return pid;
}

}  // namespace

GateProcess::GateProcess() : GateProcess(make_socket_pair()) {}

GateProcess::GateProcess(std::pair<Fd, Fd> sockets)
    : channel_(std::make_shared<Channel>(std::move(sockets.first), largest_message)),
      pid_(spawn_gate(sockets.second.get())) {}

GateProcess::~GateProcess() {
    kill(pid_, SIGKILL);
    retry_on_eintr([&] { return waitpid(pid_, nullptr, 0); });
}

void GateProcess::post(const ToGate& message, int descriptor) try {
    if (channel_->backlog() >= most_unread_messages) fail("it does not read its messages");
    if (failure_.empty())
        channel_->post(message, descriptor < 0 ? std::vector<int>() : std::vector{descriptor});
} catch (const Error& error) {
    failure_ = error.what();
}

void GateProcess::watch(Poller& poller, const std::function<void()>& on_news) {
    if (!failure_.empty()) return poller.at(Clock::now(), on_news);
    channel_->watch_backlog(poller);
    poller.on_readable(channel_->descriptor(), [on_news, keep = channel_] { on_news(); });
}

std::optional<FromGate> GateProcess::receive() {
    if (!failure_.empty()) throw Error(failure_);
    auto received = channel_->receive();
    if (channel_->has_ended()) fail("its process ended");
    if (!received) return std::nullopt;
    auto* message = std::get_if<FromGate>(&received->message);
    if (message == nullptr) fail("it sent a message out of turn");
    return std::move(*message);
}

}  // namespace agentbox::gate
