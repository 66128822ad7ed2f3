#pragma once

#include "gate/confined/http/upstreams.hpp"

namespace agentbox::gate {

/// Serves requests to `origin`, judging each. `connected` may be a connection to it, in that version.
Task<> serve_origin(Context& gate, Session& session, Stream& client, const WebOrigin& origin,
                    HttpVersion version, StreamPtr connected);
/// The same inside TLS, which it opens with a certificate for `host`.
Task<> serve_tls(Context& gate, Session& session, StreamPtr client, const Endpoint& target,
                 const HostName& host, const ClientHello& hello);
/// Serves requests that each name a whole URL. Stops at a CONNECT, and gives its target.
Task<std::optional<Endpoint>> serve_proxy_requests(Context& gate, Session& session, Stream& client);

/// Objects unless `claimed`, from `place`, is the target's own host.
Objection judge_claim(const Endpoint& target, std::string_view place, const std::optional<HostName>& claimed);
/// Answers with a failure and ends the connection.
Task<> refuse_and_close(Stream& client, std::string answer);

}  // namespace agentbox::gate
