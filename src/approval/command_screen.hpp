#pragma once

#include "audit/trail.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Before planning a sandbox for one command: asks about a program outside commands.allow, and adds it to
/// `policy` if the answer is yes.
void ask_about_program(Policy& policy, const Host& host, const std::vector<std::string>& command,
                       Result& result);

/// Holds each of a sandbox's commands to commands.deny_patterns.
class CommandScreen {
public:
    /// The arguments outlive it.
    CommandScreen(const Policy& policy, const Host& host, AuditTrail& audit)
        : policy_(policy), host_(host), audit_(audit) {}

    /// If it gives false the command must not start, and `result` holds the verdict. `meanwhile` is kept
    /// going while a question is open.
    [[nodiscard]] bool admit(const std::vector<std::string>& command, Result& result,
                             const std::function<void(Poller&)>& meanwhile);

private:
    const Policy& policy_;
    const Host& host_;
    AuditTrail& audit_;
    std::set<std::vector<std::string>> approved_;
    std::string approved_once_;  ///< an id, which comes again if set-up falls back
};

}  // namespace agentbox
