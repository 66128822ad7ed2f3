// Ties the gate to a sandbox's life.

#include "gate/gate.hpp"
#include "supervisor/feature.hpp"
#include "sys/error.hpp"

namespace agentbox {
namespace {

class NetworkFeature final : public Feature {
public:
    NetworkFeature(const Policy& policy, const Host& host) : gate_(policy, host) {}

    void provide(Provisions& provisions) override {
        first_listener_ = provisions.listeners.size();
        gate_.provide(provisions);
        listener_count_ = provisions.listeners.size() - first_listener_;
    }

    void prepare(const Plan& plan) override { gate_.prepare(plan); }

    void attach(Handles& handles, Controls& /*controls*/) override {
        gate_.attach(std::span(handles.listeners).subspan(first_listener_, listener_count_),
                     handles.socket_source);
    }

    void watch(Wakeups& wakeups) override { gate_.watch(wakeups); }

    void finish(Result& result) override {
        const gate::Denials& denials = gate_.finish();
        for (const auto& entry : denials.entries())
            result.denials.add({"network", entry.target, entry.count, entry.hint});
        result.denials.omitted += denials.omitted();
    }

private:
    gate::Gate gate_;
    size_t first_listener_ = 0;
    size_t listener_count_ = 0;
};

/// The flag of some setting that needs the gate; empty if there is none.
std::string_view first_grant(const NetworkPolicy& network) {
    if (network.mode == NetworkMode::any_public) return "--net public";
    if (!network.allow.empty()) return "--allow-net";
    if (!network.credentials.empty()) return "--secret";
    if (!network.host_ports.empty()) return "--host-port";
    if (!network.published.empty()) return "--publish";
    if (!network.sockets.empty()) return "--socket";
    if (!network.pins.empty()) return "--resolve";
    if (!network.ca_files.empty()) return "--ca-file";
    return {};
}

}  // namespace

std::unique_ptr<Feature> make_network_feature(const Policy& policy, const Host& host) {
    const bool has_namespace = policy.isolation != Isolation::process;
    if (has_namespace && policy.network.mode != NetworkMode::none)
        return std::make_unique<NetworkFeature>(policy, host);
    // Deny rules and limits are met by having no network. A grant is not.
    const std::string_view grant = first_grant(policy.network);
    if (grant.empty()) return nullptr;
    if (has_namespace) fail("{} has no effect with --net none; remove it, or use --net allowlist", grant);
    fail("process isolation has no network, so {} cannot work; use --isolation namespace --net allowlist",
         grant);
}

}  // namespace agentbox
