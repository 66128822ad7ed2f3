#pragma once

// Secrets that nobody told us of, and that only their form or their place in a command line gives away.

#include <string_view>
#include <vector>

namespace agentbox::audit {

struct FoundSecret {
    std::string_view value;  ///< a part of the text that was searched
    std::string_view name;
};

/// Whether a variable, option or header of this name is likely to hold a secret.
bool sounds_secret(std::string_view name);

/// A NUL in `text` ends one argument. Each may itself be a line for a shell.
std::vector<FoundSecret> find_argument_secrets(std::string_view text);

}  // namespace agentbox::audit
