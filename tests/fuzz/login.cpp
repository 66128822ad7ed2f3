// The bodies of a token endpoint, and the tokens in them.

#include <boost/json.hpp>

#include "gate/confined/login/token_message.hpp"
#include "target.hpp"

namespace agentbox::gate {
namespace {

using namespace fuzz;

void check_token_message(std::string_view body) {
    require(body.ends_with(secret_part_of(body)), "the secret part of a token is its end");
    for (const std::string_view type : {json_type, form_type}) {
        const auto message = TokenMessage::parse(type, body);
        if (!message) continue;
        fill_in("${access_token} ${id_token/a/0} ${", *message);
        const TokenMessage shown = message->harmless_part({});
        for (const char* name : {"access_token", "refresh_token", "id_token"})
            require(shown.text(name).empty(), "no token is among the harmless members");
        if (!message->is_plain()) continue;
        const auto again = TokenMessage::parse(type, message->body());
        for (const auto& member : message->members) {
            require(!member.value().is_string() ||
                        (again && again->text(member.key()) == message->text(member.key())),
                    "the server reads what the gate has read");
        }
    }
}

std::vector<std::string> sample_bodies() {
    return {"grant_type=authorization_code&code=a%2Bb+c&code=d",
            R"({"access_token":"abcdefgh","expires_in":60,"error":"a",)"
            R"("id_token":"eyJhbGciOiJSUzI1NiJ9.eyJhIjpbMV19.0123456789abcdef0123456789abcdef"})"};
}

const Target token_message("token_message", check_token_message, sample_bodies);

}  // namespace
}  // namespace agentbox::gate
