#pragma once

#include "gate/shared/messages.hpp"
#include "plan/plan.hpp"

namespace agentbox::gate {

/// What the network policy asks of the sandbox and of the gate. The policy and the host outlive it.
class Configuration {
public:
    /// Adds the listeners, variables and files that the sandbox needs. Throws to refuse the run.
    Configuration(const Policy& policy, const Host& host, PlanAdditions& additions);

    /// Throws if the sandbox could read or change what a secret is fetched from or revoked with.
    void refuse_exposed_sources(const Plan& plan) const;

    Setup setup;
    std::vector<ListenerRole> roles;  ///< of the listeners inside, and then of the published ones
    std::vector<Fd> published;
    std::map<std::string, Path> secret_files;  ///< by the secret's name

private:
    Path locate(const std::string& written) const;
    void provide_listeners(const NetworkJudge& judge, PlanAdditions& additions);
    void provide_sockets(PlanAdditions& additions);
    void provide_secrets(PlanAdditions& additions);
    void provide_certificates(bool opens_tls, PlanAdditions& additions);
    void publish_ports(const PlanAdditions& additions);

    const Policy& policy_;
    const Host& host_;
    Path workspace_;
    std::vector<Path> reread_files_;
};

}  // namespace agentbox::gate
