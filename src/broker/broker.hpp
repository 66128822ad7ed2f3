#pragma once

#include <linux/seccomp.h>

#include <deque>
#include <functional>
#include <set>

#include "broker/call_listener.hpp"
#include "broker/call_reporter.hpp"
#include "broker/removal_calls.hpp"
#include "plan/allowed_programs.hpp"
#include "sys/event_loop.hpp"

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

    /// `to_init` is the socket for the calls that are an InitBroker's to answer, or empty.
    Broker(Fd listener, Fd to_init, const Plan& plan, pid_t init, Quotas quotas, CallObserver observe = {},
           std::optional<Removals> removals = {});

    bool has_ended() const { return listener_.descriptor() < 0; }
    void watch(Poller& poller);

private:
    using Verdict = CallVerdict;

    void answer();
    bool ask_init(seccomp_notif call);
    void flush();
    void hear_init();
    Verdict decide(const seccomp_notif& call) const;
    Verdict aimed_at(pid_t target) const;
    Verdict aimed_at_group(pid_t group) const;
    Fd open_memory(const seccomp_notif& call, int flags) const;
    void make_handler_restart(const seccomp_notif& call) const;

    CallListener listener_;
    CallRelay to_init_;
    std::set<uint64_t> with_init_;       ///< the calls that init has yet to answer
    std::deque<seccomp_notif> backlog_;  ///< those of them that its socket has had no room for
    pid_t init_;
    bool shares_files_;  ///< the command has no mounts of its own, so its paths are ours
    Quotas quotas_;
    std::optional<CallReporter> reporter_;
    ProgramFiles programs_;
    std::vector<Path> writable_;
    std::optional<Removals> removals_;
};

}  // namespace agentbox
