// The table's rows for what becomes of the command's writes.

#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> changes_options() {
    using enum ValueType;
    return {
        {"workspace.on_exit", {{"--keep"}, {"--apply"}}, "", bind::refused(text)},
        {"workspace.export", {{"--export", "PATH:DEST"}}, "", bind::refused(list)},
    };
}

}  // namespace agentbox
