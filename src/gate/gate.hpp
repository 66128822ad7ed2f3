#pragma once

// The gate is the sandbox's only way to a network. It holds sockets that listen inside, and dials
// from the host's side.
//
//   HTTP proxy, SOCKS5 (proxy_door) --+
//   by name (dns, made_up_names) -----+--> tunnel --> relay ---------------------------+
//                                     |      |  TLS opened, or plain HTTP              +--> dialer
//                                     +----> web --> exchange (secrets, scrubber) -----+
//
// policy/net_decision.hpp makes every decision, and the doorman lets a person widen it.
// All of it runs on one thread, which starts on first use.

#include <span>
#include <thread>

#include "gate/activity.hpp"
#include "gate/denials.hpp"
#include "gate/socket_source.hpp"
#include "plan/plan.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::gate {

struct Door;
struct Setup;
class Server;

/// The steps come in this order, on the supervisor's thread. The first two throw to refuse the run.
class Gate {
public:
    /// With `may_ask`, a denial becomes a petition among the activity, and waits for `give_consent`.
    Gate(const Policy& policy, const Host& host, bool may_ask);
    ~Gate();

    void provide(PlanAdditions& additions);
    /// Fetches the secrets. May come more than once.
    void prepare(const Plan& plan);
    /// `listeners` are those that `provide` asked for.
    void attach(std::span<Fd> listeners, std::shared_ptr<SocketSource> inside);
    void watch(Poller& poller);
    /// Stops, and revokes the secrets.
    void finish();

    // These may come at any time.
    bool is_serving() const { return thread_.joinable(); }
    Activity& activity();
    Denials& denials();
    void give_consent(const Endpoint& target, Consent consent);
    /// Before each command. Throws if it would bring a secret into the sandbox.
    void begin(const std::vector<std::string>& command, const std::vector<std::string>& environment);

private:
    Path locate(const std::string& written) const;
    void provide_doors(PlanAdditions& additions);
    void provide_sockets(PlanAdditions& additions);
    void provide_secrets(PlanAdditions& additions);
    void provide_certificates(PlanAdditions& additions);
    void publish_ports(const PlanAdditions& additions);
    void refuse_secret_in(std::string_view command_line) const;
    void start();
    void stop();

    const Policy& policy_;
    const Host& host_;
    Path workspace_;
    std::unique_ptr<Setup> setup_;
    std::vector<Door> doors_;  ///< those inside, then the published ones
    std::vector<Fd> listeners_;
    std::vector<Path> reread_files_;
    std::shared_ptr<SocketSource> inside_;
    std::unique_ptr<Server> server_;
    std::thread thread_;
};

}  // namespace agentbox::gate
