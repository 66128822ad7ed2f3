// What anyone can send to the MCP server's port.

#include "mcp/http/syntax.hpp"
#include "target.hpp"

namespace agentbox::mcp::http {
namespace {

using namespace fuzz;

void check_http(std::string_view input) {
    const Setup setup{"the-token", {"http://localhost:1"}};
    RequestReader reader(setup);
    try {
        for (const std::string_view piece : cut_up(input)) {
            const std::optional<Post> post = reader.feed(piece);
            require(!post || reader.is_admitted(), "only an admitted request is passed on");
            require(!reader.is_admitted() || holds(input, setup.token), "only the token admits a request");
            if (post) return;
        }
    } catch (const Refusal& refusal) {
        require(format_refusal(refusal).starts_with("HTTP/1.1 4"), "a refusal is a client's error");
    }
}

std::vector<std::string> samples() {
    const std::string start =
        "POST /mcp HTTP/1.1\r\nAuthorization: Bearer the-token\r\nContent-Type: application/json\r\n";
    return {
        start + "Origin: http://localhost:1\r\nMcp-Method: ping\r\nContent-Length: 2\r\n\r\n{}",
        start +
            "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nMcp-Name: a\r\n\r\n"};
}

const Target mcp_http("mcp_http", check_http, samples);

}  // namespace
}  // namespace agentbox::mcp::http
