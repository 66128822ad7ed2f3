#include "host/host_command.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>

#include "core/base/error.hpp"
#include "sys/event_loop.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::chrono::seconds patience{30};
constexpr size_t most_output = 64 * 1024;

std::string trusted_search_path(std::string_view search_path, const std::vector<Path>& untrusted) {
    std::vector<std::string_view> kept;
    for (const std::string_view entry : split(search_path, ':')) {
        const Path written(entry);
        const auto real = real_path(written);
        const auto holds_it = [&](const Path& folder) {
            return folder.contains(written) || folder.contains(*real);
        };
        if (entry.starts_with('/') && real && !any_of(untrusted, holds_it)) kept.push_back(entry);
    }
    return kept.empty() ? "/usr/bin:/bin" : fmt::to_string(fmt::join(kept, ":"));
}

}  // namespace

HostCommand::HostCommand(pid_t child, Fd output)
    : child_(child), process_(syscall(SYS_pidfd_open, child, 0)), pipe_(std::move(output)) {
    fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
}

HostCommand::~HostCommand() {
    if (has_ended_) return;
    kill(-child_, SIGKILL);
    retry_on_eintr([&] { return waitpid(child_, nullptr, 0); });
}

/// It is over when the process ends, not when the pipe does: it may leave a daemon that holds the pipe.
void HostCommand::watch(Poller& poller, const std::function<void()>& on_end) {
    if (!process_) failure_.emplace("cannot be watched; raise 'ulimit -n'");
    if (failure_) return poller.at(Clock::now(), on_end);
    poller.on_readable(pipe_.get(), [this] { read_output(); });
    poller.on_readable(process_.get(), [this, on_end] {
        read_output();
        reap();
        on_end();
    });
}

void HostCommand::read_output() {
    std::array<char, 4096> block;
    for (ssize_t count = 0; pipe_ && (count = read(pipe_.get(), block.data(), block.size())) >= 0;) {
        if (count == 0) pipe_.reset();
        output_.append(block.data(), count);
        if (output_.size() <= most_output) continue;
        failure_ = fmt::format("printed more than {} bytes", most_output);
        pipe_.reset();
    }
}

void HostCommand::reap() {
    has_ended_ = true;
    int status = 0;
    if (retry_on_eintr([&] { return waitpid(child_, &status, 0); }) < 0)
        failure_.emplace("cannot be waited for");
    if (failure_) return;
    if (WIFSIGNALED(status)) {
        failure_ = fmt::format("was ended by signal {}", WTERMSIG(status));
    } else if (WEXITSTATUS(status) != 0) {
        failure_ = fmt::format("exited with code {}", WEXITSTATUS(status));
    }
}

std::optional<Path> first_word_within(std::string line, const std::vector<Path>& folders, const Host& host) {
    std::replace_if(
        line.begin(), line.end(), [](char c) { return contains(std::string_view("\"'=;|&<>()\n\t"), c); },
        ' ');
    for (const std::string_view word : split(line, ' ')) {
        Path path = host.expand(
            word.starts_with("$HOME/") ? "~" + std::string(word.substr(5)) : std::string(word), Path());
        const Path real = real_path(path).value_or(path);
        if (any_of(folders,
                   [&](const Path& folder) { return folder.contains(path) || folder.contains(real); }))
            return path;
    }
    return std::nullopt;
}

std::optional<Path> real_path(const Path& path) {
    std::array<char, PATH_MAX> resolved;
    if (realpath(path.c_str(), resolved.data()) == nullptr) return std::nullopt;
    return Path(resolved.data());
}

HostShell::HostShell(const Host& host, const std::vector<Path>& untrusted) {
    const auto is_untrusted = [&](std::string_view entry) {
        return entry.starts_with('/') &&
               any_of(untrusted, [&](const Path& folder) { return folder.contains(Path(entry)); });
    };
    constexpr std::array<std::string_view, 6> loads_code{"*PATH",   "*ENV",     "LD_*",
                                                         "PYTHON*", "PERL*LIB", "RUBYLIB"};
    for (const auto& [name, value] : host.environment) {
        if (name == "PATH") {
            environment_.push_back("PATH=" + trusted_search_path(value, untrusted));
        } else if (!matches_any(loads_code, name) || !any_of(split(value, ':'), is_untrusted)) {
            environment_.push_back(fmt::format("{}={}", name, value));
        }
    }
}

pid_t HostShell::spawn(const std::string& line, int input, int output) const {
    std::vector<char*> environment;
    environment.reserve(environment_.size() + 1);
    for (const std::string& entry : environment_) environment.push_back(const_cast<char*>(entry.c_str()));
    environment.push_back(nullptr);
    const std::array<const char*, 4> arguments{"sh", "-c", line.c_str(), nullptr};

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    // The supervisor blocks every signal, which a child would inherit. A session of its own lets us
    // end all that the command started, and keeps a Ctrl-C from stopping a revocation.
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);

    pid_t child = 0;
    const int error = posix_spawn(&child, "/bin/sh", &actions, &attributes,
                                  const_cast<char* const*>(arguments.data()), environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw SystemError("start", error, "/bin/sh");
    return child;
}

std::unique_ptr<HostCommand> HostShell::start(const std::string& line, std::string_view input) const {
    const Fd input_file(check(memfd_create("input", MFD_CLOEXEC), "prepare its input"));
    if (!try_write_all(input_file.get(), input) || lseek(input_file.get(), 0, SEEK_SET) < 0)
        throw SystemError("prepare its input", errno);
    Pipe pipe = make_pipe();
    const pid_t child = spawn(line, input_file.get(), pipe.write.get());
    return std::make_unique<HostCommand>(child, std::move(pipe.read));
}

std::string HostShell::run(const std::string& line, std::string_view input) const {
    const std::unique_ptr<HostCommand> command = start(line, input);
    const auto deadline = Clock::now() + patience;
    bool has_ended = false;
    for (Poller poller; !has_ended; poller.wait()) {
        command->watch(poller, [&] { has_ended = true; });
        poller.at(deadline, [] { fail("took more than {} seconds", patience.count()); });
    }
    if (const auto& failure = command->failure()) throw Error(*failure);
    return command->output();
}

}  // namespace agentbox
