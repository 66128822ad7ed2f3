#pragma once

// The gate is the sandbox's only way to a network. It holds sockets that listen inside, and dials from the
// host's side. It reads hostile HTTP, TLS and DNS, so it is a confined process of its own.
//
//   gate/supervisor/  runs in the supervisor: starts the gate, and does what needs files or programs
//   gate/confined/    runs in the gate; main.cpp has the map
//   gate/shared/      is used by both; messages.hpp has all that passes between them

#include "audit/records.hpp"
#include "gate/supervisor/approval_queue.hpp"
#include "gate/supervisor/configuration.hpp"
#include "gate/supervisor/gate_process.hpp"
#include "gate/supervisor/host_access.hpp"
#include "gate/supervisor/live/socket.hpp"
#include "gate/supervisor/login_service.hpp"
#include "gate/supervisor/network_log.hpp"
#include "gate/supervisor/secret_store.hpp"
#include "lifecycle/watchdog.hpp"

namespace agentbox {

/// Who hears of what the gate sees, of each secret as it is fetched, and of each change to the rules.
struct GateListeners {
    std::function<void(const gate::Event&)> on_event;
    std::function<void(const std::string& name, const std::string& value)> on_secret;
    std::function<std::string(const SandboxEvent&)> on_change;  ///< as AuditTrail::record_event
};

/// False for a sandbox that can never have a network. Throws if the policy grants what it cannot have.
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
    /// True for a port inside that is the gate's own, or that the host can reach.
    bool serves_port(uint16_t port) const;
    /// Hears what the gate has said so far.
    void catch_up();
    void watch(Poller& poller) override;
    void report(Result& result) override;
    /// Ends the gate, and revokes the secrets.
    void finish(Result& result) override;

private:
    struct NewListener {
        gate::ListenerRole role;
        Fd socket;
    };

    void refuse_secret_in(std::string_view command_line) const;
    void start_gate();
    void watch_gate(Poller& poller);
    void flush_gate();
    void give_up(std::string_view cause);
    void tell(const gate::ToGate& message, int descriptor = -1);

    // network_changes.cpp
    void watch_for_changes(Poller& poller);
    gate::live::State change(const gate::live::Question& question, pid_t client);
    gate::live::State describe_rules() const;
    void change_rules(gate::live::Question::Action action, const NetworkRule& rule,
                      const std::function<void()>& record);
    std::vector<NewListener> listeners_for(const NetworkRule& rule);
    void publish(const PublishedPort& port, const std::function<void()>& record);
    void require_no_guest(std::string_view what, const std::string& flag) const;
    Fd listen_inside(const IpAddress& address, uint16_t port, int type);
    void hand_over(const NewListener& listener);
    bool wait_for(const std::function<bool()>& condition);

    // Each throws at what no honest gate would say.
    void hear(const gate::Event& event) { listeners_.on_event(event); }
    void hear(const gate::ApprovalRequest& request);
    void hear(const gate::Request& request);
    void hear(const gate::Flushed& flushed);
    void hear(const gate::LoginUnlocked& unlocked) { logins_.unlock(unlocked.name); }
    void hear(const gate::RulesInForce& in_force);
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
    gate::LoginService logins_;
    std::optional<gate::GateProcess> gate_;
    bool has_started_gate_ = false;
    size_t flushes_awaited_ = 0;
    bool is_finishing_ = false;
    std::string failure_;  ///< why there is no gate any more; a new one would begin the limits afresh

    gate::live::State description_;  ///< without the rules
    bool has_guest_ = false;
    std::optional<Clock::time_point> listens_from_;
    std::optional<gate::live::Server> control_;
    bool has_changed_rules_ = false;
    size_t rules_awaited_ = 0;
};

}  // namespace agentbox
