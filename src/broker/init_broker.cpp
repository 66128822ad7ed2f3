#include "broker/init_broker.hpp"

#include <sys/syscall.h>

#include <csignal>

#include "broker/overlay_calls.hpp"
#include "core/base/error.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {

InitBroker::InitBroker(Fd listener) : listener_(std::move(listener)) {
    // Until we have taken a call, a signal whose handler lacks SA_RESTART fails it with EINTR.
    listener_.wake_synchronously();
}

void InitBroker::watch(Poller& poller) {
    poller.on_readable(listener_.descriptor(), [this] { answer(); });
    if (!renames_.empty()) poller.at(Clock::now(), [this] { advance(); });
}

void InitBroker::answer() {
    const auto call = listener_.receive();
    if (!call) return;
    if (call->data.nr == SYS_ptrace) {
        listener_.respond(call->id, admit_exit_tracer(static_cast<pid_t>(call->pid),
                                                      static_cast<pid_t>(call->data.args[1])));
    } else if (is_link(call->data.nr)) {
        listener_.respond(call->id, prepare_link(*call));
    } else if (const RenameNeeds needs = needs_of_rename(*call); needs.rebuilds.empty()) {
        listener_.respond(call->id, needs.verdict);
    } else {
        renames_.push_back(*call);
    }
}

void InitBroker::advance() {
    const seccomp_notif call = renames_.front();
    // Its paths are looked up when its turn comes, since the renames before it may have changed them.
    if (rebuilds_.empty()) rebuilds_ = needs_of_rename(call).rebuilds;
    CallVerdict verdict;
    try {
        const auto next = std::ranges::find_if_not(rebuilds_, &FolderRebuild::is_done);
        if (next != rebuilds_.end() && listener_.is_waiting(call.id)) return next->step();
    } catch (const SystemError& error) {
        // For any other cause the kernel says EXDEV, on which programs such as mv copy the folder.
        if (error.code == ENOSPC) verdict = ENOSPC;
    }
    stop();
    renames_.pop_front();
    listener_.respond(call.id, verdict);
}

void InitBroker::stop() {
    for (FolderRebuild& rebuild : std::exchange(rebuilds_, {})) rebuild.restore_modes();
}

/// With PTRACE_O_TRACEEXIT even a killed tracee waits for its tracer, so processes that traced each other in
/// a ring could never be ended. No ring closes if whoever has asked for the option cannot be made its
/// subject.
CallVerdict InitBroker::admit_exit_tracer(pid_t tracer, pid_t tracee) {
    std::erase_if(exit_tracers_, [](pid_t each) { return kill(each, 0) < 0 && errno == ESRCH; });
    // A thread takes its process's id when it executes a program.
    const auto process = keyed_number(read_process_file(tracer, "status"), "Tgid:");
    if (!process || exit_tracers_.contains(tracee)) return EPERM;
    exit_tracers_.insert({tracer, static_cast<pid_t>(*process)});
    return {};
}

}  // namespace agentbox
