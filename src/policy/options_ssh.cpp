#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> ssh_options() {
    return {};
}

}  // namespace agentbox
