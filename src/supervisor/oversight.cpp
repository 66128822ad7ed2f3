#include "supervisor/oversight.hpp"

namespace agentbox {

struct Oversight::State {
    const Policy& policy;
    const Host& host;
};

Oversight::Oversight(const Policy& policy, const Host& host) : state_(new State{policy, host}) {}
Oversight::~Oversight() = default;

const Policy& Oversight::admit_program(const Command& /*command*/, const std::string& /*id*/) {
    return state_->policy;
}

std::vector<std::unique_ptr<Feature>> Oversight::make_features() {
    std::vector<std::unique_ptr<Feature>> features;
    if (auto network = make_network_feature(state_->policy, state_->host))
        features.push_back(std::move(network));
    return features;
}

bool Oversight::begin(const Plan& /*plan*/, const Command& /*command*/, const Path& /*folder*/,
                      Result& /*result*/, const std::function<void(Wakeups&)>& /*meanwhile*/) {
    return true;
}

void Oversight::end(const Command& /*command*/, Result& /*result*/) noexcept {}

void record_without_policy(const Host& /*host*/, const std::vector<PlacedSetting>& /*flags*/,
                           const Oversight::Command& /*command*/, const Result& /*result*/) noexcept {}

}  // namespace agentbox
