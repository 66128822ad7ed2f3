#include "isolation/jobs.hpp"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "isolation/network.hpp"
#include "isolation/spawn.hpp"
#include "sys/error.hpp"
#include "sys/event_loop.hpp"
#include "sys/processes.hpp"

namespace agentbox {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

/// kill(-1) would reach the whole host from anywhere else.
bool is_pid_one(const Plan& plan) {
    return plan.has_namespaces() && getpid() == 1;
}

}  // namespace

void Jobs::serve() {
    sigset_t child_changed;
    sigemptyset(&child_changed);
    sigaddset(&child_changed, SIGCHLD);
    const Fd children(check(signalfd(-1, &child_changed, SFD_CLOEXEC | SFD_NONBLOCK), "watch for children"));
    for (Wakeups wakeups; !supervisor_.has_ended() && (command_ || !ends_with_command_); wakeups.wait()) {
        wakeups.on_readable(supervisor_.descriptor(), [&] {
            while (const auto received = supervisor_.receive()) obey(*received);
        });
        wakeups.on_readable(children.get(), [&] {
            signalfd_siginfo unused{};
            if (read(children.get(), &unused, sizeof unused) > 0) reap();
        });
        wakeups.on_readable(socket_requests_.get(), [&] {
            if (!serve_socket_request(socket_requests_.get())) socket_requests_.reset();
        });
        // A timer can be set to deliver SIGCONT, so stopping once is not enough.
        if (is_paused_) wakeups.at(Clock::now() + 20ms, [&] { signal_everyone(is_paused_ ? SIGSTOP : 0); });
    }
}

void Jobs::obey(const Channel::Received& received) {
    if (const auto* spawn = std::get_if<Spawn>(&received.message)) {
        command_ = spawn_command(plan_, filters_, supervisor_, *spawn, received.descriptors);
        has_started_command_ = true;
        ends_with_command_ = spawn->ends_sandbox;
    } else if (const auto* signal = std::get_if<Signal>(&received.message)) {
        if (signal->audience == Audience::everyone) {
            is_paused_ = signal->number == SIGSTOP;
            signal_everyone(signal->number);
        } else if (command_) {
            const bool to_group = signal->audience == Audience::group && getpgid(*command_) == *command_;
            kill(to_group ? -*command_ : *command_, signal->number);
        }
    }
}

void Jobs::signal_everyone(int number) const {
    if (is_pid_one(plan_)) {
        kill(-1, number);
        return;
    }
    for (const ProcessEntry& process : descendants_of(getpid())) kill(process.pid, number);
}

void Jobs::reap() {
    int status = 0;
    // Bounded, so that a stream of dying orphans cannot keep us from the supervisor's orders.
    for (int round = 0; round < 256; ++round) {
        const pid_t child = waitpid(-1, &status, __WALL | WNOHANG | WUNTRACED);
        if (child <= 0) return;
        if (child != command_ || (WIFSTOPPED(status) && is_paused_)) continue;
        supervisor_.send(Waited{status});
        if (!WIFSTOPPED(status)) command_.reset();
    }
    kill(getpid(), SIGCHLD);
}

Emptied kill_all_processes(const Plan& plan) {
    Emptied totals;
    if (is_pid_one(plan)) kill(-1, SIGKILL);
    for (;;) {
        // Only a child's id cannot be reused under us. Each death makes its children ours.
        const std::vector<pid_t> children =
            is_pid_one(plan) ? std::vector<pid_t>() : children_of_thread(getpid(), getpid());
        for (const pid_t child : children) kill(child, SIGKILL);
        if (waitpid(-1, nullptr, __WALL | (is_pid_one(plan) || !children.empty() ? 0 : WNOHANG)) < 0) break;
        do {
            ++totals.processes_killed;
        } while (waitpid(-1, nullptr, __WALL | WNOHANG) > 0);
    }
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime})
        totals.cpu_microseconds += time.tv_sec * 1'000'000 + time.tv_usec;
    totals.largest_process_bytes = usage.ru_maxrss * 1024;
    return totals;
}

}  // namespace agentbox
