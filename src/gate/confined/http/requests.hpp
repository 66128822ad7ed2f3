#pragma once

#include "gate/confined/context.hpp"
#include "gate/confined/http/head.hpp"

namespace agentbox::gate {

/// Where the requests on a connection go.
struct WebOrigin {
    Endpoint target;
    Scheme scheme = Scheme::http;
    bool operator==(const WebOrigin&) const = default;
};

/// Serves HTTP requests to `origin`, judging each. `connected` may be a plain connection to it.
Task<> serve_origin(Context& gate, Session& session, Stream& client, const WebOrigin& origin,
                    StreamPtr connected);
/// Serves requests that each name a whole URL. Stops at a CONNECT, and gives its target.
Task<std::optional<Endpoint>> serve_proxy_requests(Context& gate, Session& session, Stream& client);

/// Objects unless `claimed`, from `place`, is the target's own host.
Objection judge_claim(const Endpoint& target, std::string_view place, const std::optional<HostName>& claimed);
/// Answers with a failure and ends the connection.
Task<> refuse_and_close(Stream& client, std::string answer);

}  // namespace agentbox::gate
