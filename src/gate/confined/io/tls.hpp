#pragma once

#include "gate/confined/io/stream.hpp"
#include "gate/shared/authority.hpp"

namespace agentbox::gate {

/// TLS on both sides of the gate. Each part is set up when it is first needed.
class Tls {
public:
    /// Servers are verified against `roots`, which outlive this.
    explicit Tls(const Roots& roots) : roots_(roots) {}

    /// The server name in the client's hello; empty if it gives none. What was read is put back.
    Task<std::string> peek_server_name(Stream& client);
    /// Answers the client as `host`, and offers HTTP/1.1 only.
    Task<StreamPtr> accept(StreamPtr client, CertificateAuthority& authority, const HostName& host);
    /// Throws a Failure unless the server proves to be `host`.
    Task<StreamPtr> connect(StreamPtr server, const HostName& host);

private:
    const Roots& roots_;
    Owned<SSL_CTX> peeking_;
    Owned<SSL_CTX> accepting_;
    Owned<SSL_CTX> connecting_;
};

}  // namespace agentbox::gate
