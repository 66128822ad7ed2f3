#pragma once

#include <linux/seccomp.h>

#include <functional>

#include "isolation/call_reporter.hpp"
#include "plan/allowed_programs.hpp"

namespace agentbox {

/// Answers the system calls that seccomp puts to the supervisor, where no namespace confines them or
/// they are to be reported.
///
/// Another thread can change what a pointer points to after we have looked. So a call is let through only
/// on the strength of its registers. One that names a file is carried out here, on our own copy of the name.
class Broker {
public:
    struct Quotas {
        std::function<bool(pid_t thread)> may_fork;
        std::function<bool()> may_create_file;
    };

    Broker(Fd listener, const Plan& plan, pid_t init, Quotas quotas, CallObserver observe = {});

    int descriptor() const { return listener_.get(); }
    /// Answers one waiting call, if there is one.
    void answer();

private:
    /// An errno, or zero for a call that we carried out. Empty lets the kernel go on with it.
    using Verdict = std::optional<int>;

    Verdict decide_and_report(const seccomp_notif& call) const;
    Verdict decide(const seccomp_notif& call) const;
    Verdict aimed_at(pid_t target) const;
    Verdict aimed_at_group(pid_t group) const;
    Fd open_memory(const seccomp_notif& call, int flags) const;
    void make_handler_restart(const seccomp_notif& call) const;

    Fd listener_;
    pid_t init_;
    Quotas quotas_;
    std::optional<CallReporter> reporter_;
    ProgramFiles programs_;
    std::vector<Path> writable_;
};

}  // namespace agentbox
