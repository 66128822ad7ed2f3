#pragma once

#include "broker/observed_call.hpp"
#include "seccomp/rulebook.hpp"

namespace agentbox {

/// The broker's part for --trace and --allow-command, under which seccomp also hands over calls that it
/// would have allowed or refused by itself. Each gets the fate that it would have had.
class CallReporter {
public:
    CallReporter(const Plan& plan, pid_t init, CallObserver observe);

    /// The SECCOMP_RET value of the filters without their reports. It depends on registers alone.
    uint32_t fate_of(const seccomp_notif& call) const;
    /// `error` is what the call is about to fail with, if the kernel does not get it.
    void report(const seccomp_notif& call, uint32_t fate, std::optional<int> error) const;

private:
    bool is_denied_by_name(const seccomp_notif& call) const;
    std::string hint_for(const seccomp_notif& call, uint32_t fate, const std::string& name) const;

    SeccompPlan plan_;
    seccomp::Rulebook rules_;
    std::set<int> reported_denials_;
    bool is_traced_;
    uint64_t filters_of_init_ = 0;  ///< a command has one more, once syscalls.deny binds it
    CallObserver observe_;
};

}  // namespace agentbox
