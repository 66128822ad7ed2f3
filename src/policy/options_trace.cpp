#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> trace_options() {
    using enum ValueType;
    return {
        {"commands.allow", {{"--allow-command", "NAME"}}, "", bind::refused(list)},
        {"audit.trace", {{"--trace"}}, "", bind::refused(boolean)},
    };
}

}  // namespace agentbox
