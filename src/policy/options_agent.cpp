#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> agent_options() {
    return {};
}

}  // namespace agentbox
