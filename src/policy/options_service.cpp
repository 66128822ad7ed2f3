#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> service_options() {
    using enum ValueType;
    return {
        {"limits.lifetime", {}, "", bind::refused(quantity)},
        {"limits.idle", {}, "", bind::refused(quantity)},
    };
}

}  // namespace agentbox
