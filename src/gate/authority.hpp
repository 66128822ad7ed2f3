#pragma once

#include <map>

#include "gate/openssl.hpp"
#include "policy/net_address.hpp"

namespace agentbox::gate {

/// The certificate authority of one run. Its key is never written anywhere, and only that run's
/// sandbox trusts it.
class RunAuthority {
public:
    RunAuthority();

    /// In DER form.
    std::string certificate() const;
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
