#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> service_options() {
    return {
        {"limits.lifetime",
         {{"--lifetime", "DURATION"}},
         "how long a named sandbox or a pool lives",
         bind::limit(FIELD(service.lifetime), parse_duration)},
        {"limits.idle",
         {{"--idle", "DURATION"}},
         "how long a named or warm sandbox waits for a command",
         bind::limit(FIELD(service.idle), parse_duration)},
    };
}

}  // namespace agentbox
