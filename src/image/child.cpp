#include "image/child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/argv.hpp"
#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

[[noreturn]] void become(const Child::Launch& launch, pid_t parent) try {
    const std::string& program = launch.words.front();
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), "start", program);
    if (getppid() != parent) _exit(EXIT_FAILURE);
    const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    for (int stream = 0; stream < std::ssize(launch.streams); ++stream) {
        const int given = launch.streams.at(stream);
        check(dup2(given < 0 ? null.get() : given, stream), "start", program);
    }
    check(close_range(STDERR_FILENO + 1, INT32_MAX, CLOSE_RANGE_CLOEXEC), "start", program);
    check(chdir(launch.folder.c_str()), "enter", launch.folder.str());
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    std::vector<std::string> variables;
    variables.reserve(launch.environment.size());
    for (const auto& [name, value] : launch.environment)
        variables.push_back(fmt::format("{}={}", name, value));
    if (launch.prepare) launch.prepare();
    execve(program.c_str(), to_pointers(launch.words).data(), to_pointers(variables).data());
    throw SystemError("run", errno, program);
} catch (const std::exception& error) {
    try_write_all(STDERR_FILENO, fmt::format("{}\n", error.what()));
    _exit(EXIT_FAILURE);
}

}  // namespace

std::optional<Path> find_on_path(const Host& host, std::string_view name) {
    const std::string path = host.variable("PATH");
    for (const std::string_view folder : split(path.empty() ? "/usr/bin" : std::string_view(path), ':')) {
        // Never from the current folder, which may be a project that nobody trusts.
        Path program = Path(folder) / name;
        if (folder.starts_with('/') && resolve(*host.files, program.str()).info.kind == FileKind::file &&
            access(program.c_str(), X_OK) == 0) {
            return program;
        }
    }
    return std::nullopt;
}

Child::Child(const Launch& launch) {
    const pid_t parent = getpid();
    signal(SIGCHLD, SIG_DFL);  // if our caller ignores it, there is no status to wait for
    pid_ = check(fork(), "start", launch.words.front());
    if (pid_ == 0) become(launch, parent);
}

Child::~Child() {
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) succeeded();
}

bool Child::succeeded() {
    const pid_t pid = std::exchange(pid_, 0);
    siginfo_t ending{};
    // Until it is reaped, no other group can take its number.
    if (retry_on_eintr([&] { return waitid(P_PID, pid, &ending, WEXITED | WNOWAIT); }) < 0) return false;
    kill(-pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    return ending.si_code == CLD_EXITED && ending.si_status == 0;
}

std::optional<std::string> output_of(Child::Launch launch, std::string_view input) {
    Pipe question = make_pipe();
    Pipe answer = make_pipe();
    try_write_all(question.write.get(), input);
    question.write.reset();
    launch.streams = {question.read.get(), answer.write.get(), launch.streams.back()};
    Child child(launch);
    answer.write.reset();
    std::optional<std::string> output = read_all(answer.read.get());
    if (!output || !child.succeeded()) return std::nullopt;
    return output;
}

}  // namespace agentbox::image
