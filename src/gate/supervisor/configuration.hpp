#pragma once

#include "gate/shared/messages.hpp"
#include "plan/plan.hpp"

namespace agentbox::gate {

/// Above the ephemeral range, and so out of the way of the command's own servers.
constexpr uint16_t proxy_port = 61080;
constexpr uint16_t dns_port = 53;

/// No client asks a proxy or a resolver about loopback, so a rule for it gets listeners at these very places.
/// Throws.
std::vector<Endpoint> loopback_targets(const NetworkRule& rule);
/// True for a port inside that is published, or is a login's callback port.
bool is_reached_from_host(const NetworkPolicy& policy, uint16_t port);

/// What the network policy asks of the sandbox and of the gate. The policy and the host outlive it.
class Configuration {
public:
    /// Adds the listeners, variables and files that the sandbox needs. Throws to refuse the run.
    Configuration(const Policy& policy, const Host& host, PlanAdditions& additions);

    /// Throws if the sandbox could read or change what a secret is fetched from or revoked with.
    void refuse_exposed_sources(const Plan& plan) const;

    /// For a pool, whose clients bring their own variables. Throws if one has an optional secret after all.
    void refuse_late_secrets() const;
    /// The listener on the host. Throws, with `flag` in the remedy.
    Fd open_published(const PublishedPort& port, std::string_view flag) const;

    Setup setup;                      ///< its policy has the changes of `agentbox net`
    std::vector<ListenerRole> roles;  ///< of the listeners inside, and then of the published ones
    std::vector<Fd> published;
    std::map<std::string, Path> secret_files;  ///< by the secret's name

private:
    Path locate(const std::string& written) const;
    void provide_listeners(const NetworkJudge& judge, PlanAdditions& additions);
    void provide_sockets(PlanAdditions& additions);
    void provide_secrets(PlanAdditions& additions);
    void provide_certificates(bool opens_tls, PlanAdditions& additions);
    void publish_ports();
    void require_dead_end(uint16_t port) const;

    const Policy& policy_;
    const Host& host_;
    Path workspace_;
    std::vector<Path> reread_files_;
};

}  // namespace agentbox::gate
