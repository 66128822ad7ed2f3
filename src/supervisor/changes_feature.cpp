#include "supervisor/feature.hpp"

namespace agentbox {

std::unique_ptr<Feature> make_changes_feature(const Policy& /*policy*/, const Host& /*host*/,
                                              const std::vector<std::string>& /*command*/) {
    return nullptr;  // keeping is refused, so writes vanish with the scratch space
}

}  // namespace agentbox
