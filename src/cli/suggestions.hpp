#pragma once

#include "cli/arguments.hpp"

namespace agentbox {

struct Suggestions {
    /// What the shell should offer besides.
    enum class Also { nothing, files, folders, programs };

    std::map<std::string, std::string> words;  ///< each with its description
    Also also = Also::nothing;
};

/// How the last of `words` may go on. They are a command line without "agentbox".
Suggestions suggest(Arguments words);

}  // namespace agentbox
