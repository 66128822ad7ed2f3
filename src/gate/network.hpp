#pragma once

#include "gate/host_questions.hpp"
#include "lifecycle/observer.hpp"
#include "lifecycle/watchdog.hpp"

namespace agentbox {

/// Who hears of what the gate sees. They are called on the main thread.
struct GateListeners {
    std::function<void(const gate::Sighting&)> on_sighting;
    std::function<void(const std::string& name, const std::string& value)> on_secret;
};

/// The watchdog that revokes the secrets if the supervisor is killed.
struct Revoker {
    ~Revoker() { dismiss(); }
    void dismiss() {
        if (watchdog) watchdog->dismiss();
        watchdog.reset();
    }
    std::optional<Watchdog> watchdog;
};

/// False for a sandbox with no network. Throws if the policy grants some all the same.
bool needs_gate(const Policy& policy, const Abilities& abilities);

/// Ties the gate to a sandbox's life. The policy and the host outlive it.
class Network final : public Observer {
public:
    Network(const Policy& policy, const Host& host, GateListeners listeners, int late_notices);
    void add_to(PlanAdditions& additions);
    void prepare(const Plan& plan) override;
    void attach(Handles& handles, Controls& controls) override;
    void begin(const protocol::Spawn& command) override {
        gate_.begin(command.arguments, command.environment);
    }

    /// Passes on what the gate has seen so far.
    void catch_up();
    void watch(Poller& poller) override;
    void report(Result& result) override;
    void finish(Result& result) override;

private:
    void report_denials(Result& result);
    void report_totals(Result& result);
    const Policy& policy_;
    const Host& host_;
    GateListeners listeners_;
    int late_notices_;
    Revoker revoker_;  ///< before the gate, which revokes the secrets itself as it ends
    gate::Gate gate_;
    std::optional<HostQuestions> questions_;
    Controls* controls_ = nullptr;
    size_t first_listener_ = 0;
    size_t listener_count_ = 0;
};

}  // namespace agentbox
