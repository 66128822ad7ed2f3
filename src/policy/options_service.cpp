#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> service_options() {
    return {
        {"limits.lifetime",
         {{"--lifetime", "DURATION"}},
         "end a named sandbox or a pool after this long",
         bind::limit(FIELD(service.lifetime), parse_duration)},
        {"limits.idle",
         {{"--idle", "DURATION"}},
         "end a named or pooled sandbox that is idle for this long",
         bind::limit(FIELD(service.idle), parse_duration)},
        {"changes.autosave",
         {{"--autosave", "DURATION"}},
         "write a named sandbox's changes to the disk this often",
         bind::limit(FIELD(service.autosave), parse_duration)},
    };
}

}  // namespace agentbox
