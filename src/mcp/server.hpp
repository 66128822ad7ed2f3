#pragma once

// The MCP server. stdio_server.cpp and http/server.cpp carry messages to dispatcher.cpp, which runs the
// tools of tools/catalog.cpp in the sandboxes of sandbox.cpp.

#include "host/host.hpp"
#include "policy/policy.hpp"

namespace agentbox::mcp {

// Both return the exit code, and throw if no sandbox can be had.

/// Until stdin ends, the client stops reading, or a signal comes.
int serve_stdio(const Policy& policy, const Host& host, const std::string& version);

struct HttpChoice {
    std::string listen;      ///< as the user wrote it
    std::string token_file;  ///< empty: the usual one
};

/// Until a signal comes.
int serve_http(Policy policy, const Host& host, const std::string& version, const HttpChoice& choice);

}  // namespace agentbox::mcp
