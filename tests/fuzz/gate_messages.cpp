// What the gate says to the supervisor.

#include "gate/shared/messages.hpp"
#include "wire_format.hpp"

namespace agentbox::gate {
namespace {

using namespace fuzz;

void check_message(std::string_view bytes) {
    check_wire_format(bytes, encode, decode);
}

std::vector<std::string> sample_messages() {
    const Endpoint target{HostName::parse("api.test").value(), https_port};
    return {encode(Refusal{target.str(), "no rule allows it", "--allow-net api.test"}),
            encode(Event{Event::Kind::connection, target, true, "api.test"}),
            encode(Traffic{target.str(), 1, 2, 3}),
            encode(ApprovalRequest{target}),
            encode(Request{1, Request::Kind::connect_socket, "/run/socket"}),
            encode(Setup{.policy = {.allow = {NetworkRule::parse("GET https://api.test/v1")}}})};
}

const Target gate_message("gate_message", check_message, sample_messages);

}  // namespace
}  // namespace agentbox::gate
