#include "supervisor/feature.hpp"

namespace agentbox {

std::unique_ptr<Feature> make_network_feature(const Policy& /*policy*/, const Host& /*host*/) {
    return nullptr;  // every rule is refused, so loopback is all there is
}

}  // namespace agentbox
