#pragma once

#include "gate/authority.hpp"
#include "gate/stream.hpp"
#include "gate/trust.hpp"

namespace agentbox::gate {

/// TLS on both sides of the gate. Each part is set up when it is first needed.
class Tls {
public:
    /// `roots` gives those against which servers are verified.
    explicit Tls(std::function<Roots()> roots) : roots_(std::move(roots)) {}

    /// The server name in the client's hello; empty if it gives none. What was read is put back.
    Task<std::string> peek_server_name(Stream& client);
    /// Answers the client as `host`, and offers HTTP/1.1 only.
    Task<StreamPtr> accept(StreamPtr client, RunAuthority& authority, const HostName& host);
    /// Throws a Failure unless the server proves to be `host`.
    Task<StreamPtr> connect(StreamPtr server, const HostName& host);

private:
    std::function<Roots()> roots_;
    Owned<SSL_CTX> peeking_;
    Owned<SSL_CTX> accepting_;
    Owned<SSL_CTX> connecting_;
};

}  // namespace agentbox::gate
