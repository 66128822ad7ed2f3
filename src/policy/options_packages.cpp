#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> packages_options() {
    return {};
}

}  // namespace agentbox
