#pragma once

#include <string>

#include "core/base/path.hpp"

namespace agentbox::mcp::http {

/// Makes the file, with a new token, if it is missing. Throws if others can read it, or the token is weak.
std::string read_token(const Path& file);

}  // namespace agentbox::mcp::http
