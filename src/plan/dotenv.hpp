#pragma once

// Files of NAME=VALUE lines, such as .env.

#include <string>
#include <string_view>

namespace agentbox::dotenv {

/// Keeps every name, and each value that cannot be a secret. Comments go, since old secrets end up in them,
/// and so does what is no assignment. It is the same text if nothing had to go.
std::string with_placeholders(std::string_view text);

/// `written` is a command's edit of `with_placeholders(real)`. Gives the same edit of `real`. A value comes
/// back only under its own name, so it cannot be moved to a public one.
std::string with_values(std::string_view real, std::string_view written);

}  // namespace agentbox::dotenv
