#pragma once

#include <optional>
#include <span>
#include <string>

namespace agentbox::audit {

/// What a command line runs, as far as its words show.
struct Code {
    enum class Kind {
        inline_text,  ///< as after sh -c
        script,       ///< an interpreter's operand
        program,      ///< a path that is executed, and may turn out to be a script
    };
    Kind kind;
    std::string text;  ///< the code itself, or the path as written

    bool operator==(const Code&) const = default;
};

std::optional<Code> code_of(std::span<const std::string> command);

}  // namespace agentbox::audit
