#pragma once

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>
#include <string_view>

namespace agentbox::gate {

struct OpenSslFree {
    void operator()(BIO* bio) const { BIO_free(bio); }
    void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
    void operator()(SSL* connection) const { SSL_free(connection); }
    void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
    void operator()(X509* certificate) const { X509_free(certificate); }
    void operator()(X509_EXTENSION* extension) const { X509_EXTENSION_free(extension); }
};
template <typename Object>
using Owned = std::unique_ptr<Object, OpenSslFree>;

/// Comes before any other use. Reads no configuration, which could name modules to load.
void start_openssl();
/// Throws with OpenSSL's reason unless `succeeded`.
void require_openssl(bool succeeded, std::string_view step);

template <typename Object>
Owned<Object> own(Object* made, std::string_view step) {
    require_openssl(made != nullptr, step);
    return Owned<Object>(made);
}

inline const unsigned char* as_bytes(std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
}

std::string digest(const EVP_MD* algorithm, std::string_view bytes);

}  // namespace agentbox::gate
