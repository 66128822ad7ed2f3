#pragma once

#include "approval/command_screen.hpp"
#include "changes/changes.hpp"
#include "findings/findings.hpp"
#include "gate/supervisor/network.hpp"
#include "packages/project_caches.hpp"
#include "trace/trace.hpp"

namespace agentbox {

/// Everything that accompanies one sandbox from outside.
class Services {
public:
    /// `label` is what kept changes are listed under. `late_notices` gets what is said after this process has
    /// been killed. The arguments outlive this. Throws where the policy cannot be met.
    Services(const Policy& policy, const Host& host, AuditTrail& audit, const std::vector<std::string>& label,
             int late_notices);

    /// What the gate and the backend want in the plan.
    const PlanAdditions& additions() const { return additions_; }
    void set_init(pid_t init) { watchdogs_.init = init; }

    /// In the order in which they hear of each step.
    const std::vector<Observer*>& observers() const { return observers_; }
    ChangeTracker& changes() { return changes_; }
    packages::ProjectCaches& caches() { return caches_; }
    bool serves_port(uint16_t port) const { return network_ && network_->serves_port(port); }
    /// Null unless system calls are reported.
    Trace* trace() { return trace_ ? &*trace_ : nullptr; }

    /// Just before Spawn: writes the command's start record, and screens it. If it gives false the command
    /// must not start, and `result` holds the verdict.
    [[nodiscard]] bool admit(const Plan& plan, const std::vector<std::string>& command, const Path& folder,
                             std::optional<audit::LiveFolders> live, Result& result,
                             const std::function<void(Poller&)>& meanwhile);

private:
    AuditTrail& audit_;
    CommandScreen screen_;
    Watchdog::Context watchdogs_;
    PlanAdditions additions_;
    std::optional<Policy> completed_;  ///< what the gate enforces under a package add-on or --ssh
    packages::ProjectCaches caches_;
    Findings findings_;
    std::optional<Trace> trace_;
    ChangeTracker changes_;
    std::unique_ptr<Observer> quarantine_;
    std::unique_ptr<Observer> mask_reads_;
    std::unique_ptr<Observer> withheld_variables_;
    std::unique_ptr<Observer> covers_;
    std::unique_ptr<Observer> project_records_;
    std::unique_ptr<Observer> home_files_;
    std::unique_ptr<Observer> ssh_agent_;
    std::unique_ptr<Observer> siblings_;
    std::optional<Network> network_;  ///< last, so that secrets are revoked before any watchdog is waited for
    std::vector<Observer*> observers_;
};

}  // namespace agentbox
