#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> nesting_options() {
    return {};
}

}  // namespace agentbox
