#include "gate/shared/authority.hpp"

#include <openssl/rand.h>

#include <vector>

#include "sys/base64.hpp"
#include "sys/files.hpp"

namespace agentbox::gate {
namespace {

constexpr std::string_view step = "make a certificate";
using Extensions = std::vector<std::pair<int, std::string>>;

Owned<EVP_PKEY> make_key() {
    start_openssl();
    return own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), "make a key");
}

/// With no `issuer`, it is signed by itself.
Owned<X509> make_certificate(const std::string& name, EVP_PKEY* key, Extensions extensions, X509* issuer,
                             EVP_PKEY* issuer_key) {
    constexpr long day = 24L * 60 * 60;
    Owned<X509> owner = own(X509_new(), step);
    X509* certificate = owner.get();
    if (issuer == nullptr) issuer = certificate;
    uint64_t serial = 0;
    require_openssl(RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1 &&
                        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial) == 1 &&
                        X509_set_version(certificate, X509_VERSION_3) == 1 &&
                        X509_gmtime_adj(X509_getm_notBefore(certificate), -day) != nullptr &&
                        X509_gmtime_adj(X509_getm_notAfter(certificate), 365 * day) != nullptr &&
                        X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                                   as_bytes(name), -1, -1, 0) == 1 &&
                        X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
                        X509_set_pubkey(certificate, key) == 1,
                    step);

    // Strict verifiers, such as Python's since 3.13, insist on both identifiers.
    extensions.emplace_back(NID_subject_key_identifier, "hash");
    extensions.emplace_back(NID_authority_key_identifier, "keyid:always");
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
    for (const auto& [id, value] : extensions) {
        const auto extension = own(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), step);
        require_openssl(X509_add_ext(certificate, extension.get(), -1) == 1, step);
    }
    require_openssl(X509_sign(certificate, issuer_key, EVP_sha256()) > 0, step);
    return owner;
}

template <typename Object>
std::string to_der(int (*encode)(const Object*, unsigned char**), const Object* object) {
    std::string der(std::max(encode(object, nullptr), 0), '\0');
    auto* end = reinterpret_cast<unsigned char*>(der.data());
    require_openssl(!der.empty() && encode(object, &end) > 0, "encode a certificate");
    return der;
}

}  // namespace

CertificateAuthority::CertificateAuthority()
    : key_(make_key()),
      certificate_(make_certificate("agentbox run " + random_name(10), key_.get(),
                                    {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                     {NID_key_usage, "critical,keyCertSign,cRLSign"}},
                                    nullptr, key_.get())) {}

CertificateAuthority::CertificateAuthority(const EncodedAuthority& encoded) {
    start_openssl();
    const unsigned char* key = as_bytes(encoded.key);
    const unsigned char* certificate = as_bytes(encoded.certificate);
    key_ = own(d2i_PrivateKey(EVP_PKEY_EC, nullptr, &key, std::ssize(encoded.key)), step);
    certificate_ = own(d2i_X509(nullptr, &certificate, std::ssize(encoded.certificate)), step);
}

EncodedAuthority CertificateAuthority::encoded() const {
    return {to_der(i2d_PrivateKey, key_.get()), to_der(i2d_X509, certificate_.get())};
}

std::string CertificateAuthority::key_hash() const {
    return to_base64(digest(EVP_sha256(), to_der(i2d_X509_PUBKEY, X509_get_X509_PUBKEY(certificate_.get()))));
}

void CertificateAuthority::certify(SSL* connection, const HostName& host) {
    constexpr size_t most_kept = 256;
    if (!server_key_) server_key_ = make_key();
    if (issued_.size() == most_kept) issued_.clear();
    Owned<X509>& issued = issued_[host.str()];
    if (!issued) {
        // A HostName holds no comma, so it cannot add a name of its own.
        issued = make_certificate("agentbox gate", server_key_.get(),
                                  {{NID_subject_alt_name, (host.address() ? "IP:" : "DNS:") + host.str()},
                                   {NID_basic_constraints, "critical,CA:FALSE"},
                                   {NID_key_usage, "critical,digitalSignature"},
                                   {NID_ext_key_usage, "serverAuth"}},
                                  certificate_.get(), key_.get());
    }
    require_openssl(SSL_use_certificate(connection, issued.get()) == 1 &&
                        SSL_use_PrivateKey(connection, server_key_.get()) == 1 &&
                        SSL_add1_chain_cert(connection, certificate_.get()) == 1,
                    "use a certificate");
}

}  // namespace agentbox::gate
