// What an MCP client sends, a message a line. No tool is called.

#include "mcp/protocol.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::mcp {
namespace {

using namespace fuzz;

std::optional<json::object> answer(Protocol& protocol, std::string_view line, json::value& id) try {
    const auto [message, is_cut] = parse_line(line);
    id = id_of(message);
    if (is_cut) throw too_many_values();
    auto request = read_request(message);
    if (!request || id.is_null()) return std::nullopt;
    const auto result = protocol.answer(*request);
    return protocol.success(*request, result.value_or(json::object()));
} catch (const ProtocolError& error) {
    return protocol.failure(id, error);
}

void check_mcp(std::string_view input) {
    Protocol protocol("1", "", {});
    for (const std::string_view line : split(input, '\n')) {
        json::value id;
        auto response = answer(protocol, line, id);
        if (!response) continue;
        const std::string sent = json::serialize(*response);
        require(!holds(sent, "\n") && accepted([&] { return parse_line(sent).message; }) == *response,
                "a response is one line of JSON");
        require(response->contains("result") != response->contains("error"),
                "a response is a result or an error");
        require((*response)["id"] == id, "a response has its request's id");
    }
}

const Target mcp_messages("mcp", check_mcp);

}  // namespace
}  // namespace agentbox::mcp
