#include "supervisor/feature.hpp"

namespace agentbox {

std::unique_ptr<Feature> make_microvm_feature(const Policy& /*policy*/, const Host& /*host*/) {
    return nullptr;
}

}  // namespace agentbox
