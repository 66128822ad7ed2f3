#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> audit_options() {
    using enum ValueType;
    return {
        {"commands.deny_patterns", {}, "", bind::refused(list)},
        {"approval.ask", {{"--ask"}}, "", bind::refused(boolean)},
        {"approval.command", {}, "", bind::refused(text)},
        {"audit.enabled", {{"--no-audit"}}, "", bind::refused(boolean)},
    };
}

}  // namespace agentbox
