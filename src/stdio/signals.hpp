#pragma once

#include <csignal>
#include <optional>

#include "core/base/fd.hpp"

namespace agentbox {

/// While it exists, all signals are blocked, and those that concern the command arrive through a descriptor.
class SignalInbox {
public:
    SignalInbox();
    SignalInbox(const SignalInbox&) = delete;
    ~SignalInbox();

    int descriptor() const { return descriptor_.get(); }
    std::optional<int> next() const;

private:
    sigset_t callers_mask_{};
    Fd descriptor_;
};

/// The signals by which a terminal or a supervisor ends a job.
constexpr bool ends_a_process(int signal) {
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

/// Under nohup, for one.
bool is_ignored(int signal);

/// Stops this process as Ctrl-Z would, and with it the rest of its job if asked. Returns when continued.
void suspend_self(bool whole_job);

}  // namespace agentbox
