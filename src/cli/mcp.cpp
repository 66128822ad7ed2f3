#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "host/profile_store.hpp"
#include "mcp/server.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox mcp [OPTIONS]

Serves one sandbox to a Model Context Protocol client, on stdin and stdout.)";

}  // namespace

int mcp_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments({.usage = usage, .takes_policy = true}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (!parsed.operands.empty()) {
        fail("mcp takes no command, but got '{}'; to confine another MCP server, use `agentbox run`",
             parsed.operands.front());
    }
    const Host host = probe_host();
    return serve_mcp(build_policy(DiskProfiles(host), parsed.profiles, parsed.settings), host,
                     AGENTBOX_VERSION);
}

}  // namespace agentbox
