#pragma once

#include <map>

#include "gate/shared/messages.hpp"
#include "gate/shared/openssl.hpp"

namespace agentbox::gate {

/// The certificate authority of one run. Its key is never written to a file, and only that run's
/// sandbox trusts it.
class CertificateAuthority {
public:
    CertificateAuthority();
    explicit CertificateAuthority(const EncodedAuthority& encoded);

    EncodedAuthority encoded() const;
    /// The base64 SHA-256 of its public key, which is how Chromium takes a root.
    std::string key_hash() const;
    /// Makes `connection` present itself as `host`.
    void certify(SSL* connection, const HostName& host);

private:
    Owned<EVP_PKEY> key_;
    Owned<X509> certificate_;
    Owned<EVP_PKEY> server_key_;
    std::map<std::string, Owned<X509>> issued_;
};

}  // namespace agentbox::gate
