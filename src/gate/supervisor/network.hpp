#pragma once

// The gate is the sandbox's only way to a network. It holds sockets that listen inside, and dials from the
// host's side. It reads hostile HTTP, TLS and DNS, so it is a confined process of its own.
//
//   gate/supervisor/  runs in the supervisor: starts the gate, and does what needs files or programs
//   gate/confined/    runs in the gate; main.cpp has the map
//   gate/shared/      is used by both; messages.hpp has all that passes between them

#include "gate/supervisor/approval_queue.hpp"
#include "gate/supervisor/configuration.hpp"
#include "gate/supervisor/gate_process.hpp"
#include "gate/supervisor/host_access.hpp"
#include "gate/supervisor/network_log.hpp"
#include "gate/supervisor/secret_store.hpp"
#include "lifecycle/watchdog.hpp"

namespace agentbox {

/// Who hears of what the gate sees, and of each secret as it is fetched.
struct GateListeners {
    std::function<void(const gate::Event&)> on_event;
    std::function<void(const std::string& name, const std::string& value)> on_secret;
};

/// False for a sandbox with no network. Throws if the policy grants some all the same.
bool needs_gate(const Policy& policy, const Abilities& abilities);

/// Ties the gate to a sandbox's life, and starts it at the first connection. The policy and the host outlive
/// it.
class Network final : public Observer {
public:
    Network(const Policy& policy, const Host& host, GateListeners listeners, int late_notices);
    ~Network() override;

    void add_to(PlanAdditions& additions);
    /// Fetches the secrets.
    void prepare(const Plan& plan) override;
    /// Throws if the command would bring a secret into the sandbox.
    void begin(const protocol::Spawn& command) override;
    void attach(Handles& handles, Controls& controls) override;
    /// Hears what the gate has said so far.
    void catch_up();
    void watch(Poller& poller) override;
    void report(Result& result) override;
    /// Ends the gate, and revokes the secrets.
    void finish(Result& result) override;

private:
    void refuse_secret_in(std::string_view command_line) const;
    void start_gate();
    void watch_gate(Poller& poller);
    void flush_gate();
    void give_up(std::string_view cause);
    void tell(const gate::ToGate& message, int descriptor = -1);

    // Each throws at what no honest gate would say.
    void hear(const gate::Event& event) { listeners_.on_event(event); }
    void hear(const gate::ApprovalRequest& request);
    void hear(const gate::Request& request);
    void hear(const gate::Flushed& flushed);
    void hear(const auto& entry) { log_.add(entry); }

    const Policy& policy_;
    const Host& host_;
    GateListeners listeners_;
    int late_notices_;
    Controls* controls_ = nullptr;
    std::unique_ptr<gate::Configuration> configuration_;
    size_t first_listener_ = 0;
    std::vector<Fd> sockets_;  ///< the listeners, until the gate has them
    gate::InsideSockets inside_;
    gate::PortHints port_hints_;
    gate::SecretStore secrets_;
    std::optional<Watchdog> revoker_;  ///< revokes the secrets if the supervisor is killed
    std::optional<gate::ApprovalQueue> approvals_;
    size_t approvals_asked_ = 0;
    gate::NetworkLog log_;
    std::optional<gate::GateProcess> gate_;
    size_t flushes_awaited_ = 0;
    bool is_finishing_ = false;
    std::string failure_;  ///< why there is no gate any more; a new one would begin the limits afresh
};

}  // namespace agentbox
