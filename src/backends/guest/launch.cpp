#include "backends/guest/launch.hpp"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "backends/guest/user_namespace.hpp"
#include "core/base/argv.hpp"
#include "core/base/error.hpp"
#include "core/confine.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

constexpr size_t kept_bytes = 4096;
constexpr size_t quoted_lines = 4;
constexpr size_t quoted_bytes_a_line = 300;

/// When a process with threads outgrows its table of descriptors, the kernel stalls it for some 15 ms, and
/// runsc's parts do as they boot. One inert descriptor with a high number gives each a large table at birth.
void widen_descriptor_tables() {
    constexpr int high_number = 1000;
    const Fd inert(eventfd(0, EFD_CLOEXEC));
    fcntl(inert.get(), F_DUPFD, high_number);  // a failure costs only time
}

/// Go's runtime has a watchdog thread that naps for 20 us at a time, and would interrupt the guest after
/// each.
void slacken_timers() {
    constexpr unsigned long slack_ns = 500'000;
    prctl(PR_SET_TIMERSLACK, slack_ns);
}

[[noreturn]] void become_monitor(const Setup& setup, int link, int console) try {
    check(dup2(link, STDIN_FILENO), "connect the monitor");
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
        check(dup2(console, stream), "connect the monitor");
    check(close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC), "close inherited descriptors");
    if (setup.plan.monitor_is_go) {
        widen_descriptor_tables();
        slacken_timers();
    }
    // Where sessions share the CPU evenly, the bridge then need not wait in line with all our threads.
    setsid();

    umask(0);  // the guest applies its own
    apply_process_limits(setup.monitor.limits);
    confine(setup.monitor);
    if (setup.plan.monitor_is_root) {
        check(prctl(PR_SET_DUMPABLE, 1), "open the monitor's id maps");
        enter_user_namespace({});
    }
    sigset_t none;
    sigemptyset(&none);
    check(sigprocmask(SIG_SETMASK, &none, nullptr), "unblock signals");

    const std::string& program = setup.plan.launcher.front();
    execve(program.c_str(), to_pointers(setup.plan.launcher).data(),
           to_pointers(setup.plan.environment).data());
    throw SystemError("execute", errno, program);
} catch (const std::exception& error) {
    try_write_all(console, error.what());
    _exit(EXIT_FAILURE);
}

}  // namespace

Launched launch_monitor(const Setup& setup) {
    // The monitor holds one for each file that the guest has open or remembers, and we one for each stream.
    rlimit descriptors{};
    check(getrlimit(RLIMIT_NOFILE, &descriptors), "read the limit on", "open files");
    descriptors.rlim_cur = descriptors.rlim_max;
    check(setrlimit(RLIMIT_NOFILE, &descriptors), "set the limit on", "open files");

    auto [ours, theirs] = make_socket_pair();
    Pipe console = make_pipe();
    if (check(fork(), "start the monitor") == 0) become_monitor(setup, theirs.get(), console.write.get());
    return {std::move(ours), std::move(console.read)};
}

Console::Console(Fd source) : source_(std::move(source)) {
    set_nonblocking(source_.get());
}

void Console::watch(Poller& poller) {
    poller.on_readable(source_.get(), [this] { read_some(); });
}

bool Console::read_some() {
    std::array<char, kept_bytes> block;
    const ssize_t count = read(source_.get(), block.data(), block.size());
    if (count == 0) source_.reset();
    if (count <= 0) return false;
    tail_.append(block.data(), count);
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kept_bytes));
    return true;
}

std::string Console::last_words() {
    constexpr int blocks_in_a_pipe = 16;
    for (int block = 0; block < blocks_in_a_pipe && read_some();) ++block;
    std::vector<std::string> lines;
    for (const std::string_view line : split(tail_, '\n')) {
        if (!trim(line).empty()) lines.push_back(printable(trim(line).substr(0, quoted_bytes_a_line)));
    }
    const auto first = lines.end() - static_cast<long>(std::min(lines.size(), quoted_lines));
    return fmt::format("{}", fmt::join(first, lines.end(), " | "));
}

}  // namespace agentbox::guest
