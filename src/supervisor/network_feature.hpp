#pragma once

#include "gate/activity.hpp"
#include "supervisor/feature.hpp"

namespace agentbox {

/// Who hears of what the gate sees. They are called on the main thread.
struct GateListeners {
    std::function<void(const gate::Sighting&)> on_sighting;
    std::function<void(const std::string& name, const std::string& value)> on_secret;
};

class NetworkFeature : public Feature {
public:
    /// Passes on what the gate has seen so far.
    virtual void catch_up() = 0;
};

/// Null for a sandbox with no network.
std::unique_ptr<NetworkFeature> make_network_feature(const Policy& policy, const Host& host,
                                                     GateListeners listeners);

}  // namespace agentbox
