#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "host/profile_store.hpp"
#include "mcp/server.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox mcp [--listen ADDRESS:PORT [--token-file FILE]] [OPTIONS]

Serves sandboxes to a Model Context Protocol client, on stdin and stdout or over HTTP.)";

}  // namespace

int mcp_main(Arguments arguments) {
    const std::vector<CommandFlag> flags{
        {"--listen", "ADDRESS:PORT", "serve Streamable HTTP at this loopback address"},
        {"--token-file", "FILE", "the token that HTTP clients must send; made if it is missing"}};
    const ParsedArguments parsed = parse_arguments({usage, flags, true}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (!parsed.operands.empty()) {
        fail("mcp takes no command, but got '{}'; to confine another MCP server, use `agentbox run`",
             parsed.operands.front());
    }
    const std::string token_file = parsed.has("--token-file") ? parsed.flags.at("--token-file") : "";
    if (parsed.has("--token-file") && (token_file.empty() || !parsed.has("--listen")))
        fail(
            "--token-file names the token of an HTTP server; give it a file, and add --listen "
            "127.0.0.1:PORT");
    const Host host = probe_host();
    const Policy policy = build_policy(DiskProfiles(host), parsed.profiles, parsed.settings);
    if (!parsed.has("--listen")) return mcp::serve_stdio(policy, host, AGENTBOX_VERSION);
    return mcp::serve_http(policy, host, AGENTBOX_VERSION, {parsed.flags.at("--listen"), token_file});
}

}  // namespace agentbox
