#pragma once

#include "gate/confined/io/stream.hpp"
#include "gate/confined/protocol.hpp"
#include "gate/shared/authority.hpp"

namespace agentbox::gate {

struct ClientHello {
    std::string server_name;  ///< empty if it gives none
    bool offers_http1 = false;
    bool offers_http2 = false;
    bool operator==(const ClientHello&) const = default;
};

/// The protocols that the gate names to a server, by ALPN.
enum class Offer { nothing, http1, both };

struct Secured {
    StreamPtr stream;                    ///< empty if the server has refused `Offer::http1`
    std::optional<HttpVersion> version;  ///< if the server has chosen one
};

/// TLS on both sides of the gate. Each part is set up when it is first needed.
class Tls {
public:
    /// Servers are verified against `roots`, which outlive this.
    explicit Tls(const Roots& roots) : roots_(roots) {}

    /// What was read is put back.
    Task<ClientHello> peek_hello(Stream& client);
    /// Answers the client as `host`, and chooses `version` if the client offers it.
    Task<StreamPtr> accept(StreamPtr client, CertificateAuthority& authority, const HostName& host,
                           HttpVersion version);
    /// Throws a Failure unless the server proves to be `host`.
    Task<Secured> connect(StreamPtr server, const HostName& host, Offer offer);

private:
    const Roots& roots_;
    Owned<SSL_CTX> peeking_;
    Owned<SSL_CTX> accepting_;
    Owned<SSL_CTX> connecting_;
};

}  // namespace agentbox::gate
