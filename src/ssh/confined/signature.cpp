// SSH's keys and signatures in OpenSSL's terms: RFC 8709, RFC 5656 and RFC 8332.

#include "ssh/confined/signature.hpp"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#include "gate/shared/openssl.hpp"
#include "ssh/shared/encoding.hpp"

namespace agentbox::ssh {
namespace {

using gate::as_bytes;
constexpr std::string_view step = "check an ssh signature";

template <typename Object>
auto hold(Object* made, void (*release)(Object*)) {
    gate::require_openssl(made != nullptr, step);
    return std::unique_ptr<Object, void (*)(Object*)>(made, release);
}

auto big_number(std::string_view bytes) {
    return hold(BN_bin2bn(as_bytes(bytes), static_cast<int>(bytes.size()), nullptr), BN_free);
}

/// `add` gives the builder the key's parts.
gate::Owned<EVP_PKEY> make_key(const char* kind, const auto& add) {
    const auto builder = hold(OSSL_PARAM_BLD_new(), OSSL_PARAM_BLD_free);
    gate::require_openssl(add(builder.get()), step);
    const auto parts = hold(OSSL_PARAM_BLD_to_param(builder.get()), OSSL_PARAM_free);
    const auto context = hold(EVP_PKEY_CTX_new_from_name(nullptr, kind, nullptr), EVP_PKEY_CTX_free);
    EVP_PKEY* key = nullptr;
    if (EVP_PKEY_fromdata_init(context.get()) == 1)
        EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, parts.get());
    return gate::own(key, step);
}

bool verify(EVP_PKEY* key, const EVP_MD* hash, std::string_view signature, std::string_view data) {
    const auto context = hold(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    const bool is_valid = EVP_DigestVerifyInit(context.get(), nullptr, hash, nullptr, key) == 1 &&
                          EVP_DigestVerify(context.get(), as_bytes(signature), signature.size(),
                                           as_bytes(data), data.size()) == 1;
    ERR_clear_error();
    return is_valid;
}

bool verify_ed25519(Reader key, std::string_view signature, std::string_view data) {
    const std::string_view point = key.string();
    const auto made = gate::own(
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, as_bytes(point), point.size()), step);
    return verify(made.get(), nullptr, signature, data);
}

bool verify_rsa(Reader key, const EVP_MD* hash, std::string signature, std::string_view data) {
    const auto exponent = big_number(key.string());
    const auto modulus = big_number(key.string());
    const auto made = make_key("RSA", [&](OSSL_PARAM_BLD* builder) {
        return OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus.get()) == 1 &&
               OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent.get()) == 1;
    });
    // Some servers leave out the leading zeros.
    const auto size = static_cast<size_t>(BN_num_bytes(modulus.get()));
    if (signature.size() < size) signature.insert(0, size - signature.size(), '\0');
    return verify(made.get(), hash, signature, data);
}

bool verify_ecdsa(Reader key, const char* curve, const EVP_MD* hash, Reader signature,
                  std::string_view data) {
    key.string();  // the curve, which the type has named
    const std::string_view point = key.string();
    const auto made = make_key("EC", [&](OSSL_PARAM_BLD* builder) {
        return OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, curve, 0) == 1 &&
               OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                                point.size()) == 1;
    });
    auto r = big_number(signature.string());
    auto s = big_number(signature.string());
    signature.require_end();
    const auto pair = hold(ECDSA_SIG_new(), ECDSA_SIG_free);
    ECDSA_SIG_set0(pair.get(), r.release(), s.release());
    const int size = i2d_ECDSA_SIG(pair.get(), nullptr);
    gate::require_openssl(size > 0, step);
    std::string der(size, '\0');
    auto* end = reinterpret_cast<unsigned char*>(der.data());
    i2d_ECDSA_SIG(pair.get(), &end);
    return verify(made.get(), hash, der, data);
}

}  // namespace

bool is_signed_by(std::string_view key, std::string_view signature, std::string_view data) {
    Reader parts(key);
    const std::string_view type = parts.string();
    Reader wrapper(signature);
    const std::string_view algorithm = wrapper.string();
    const std::string_view bytes = wrapper.string();
    wrapper.require_end();

    if (type == "ssh-rsa") {
        if (algorithm == "rsa-sha2-256") return verify_rsa(parts, EVP_sha256(), std::string(bytes), data);
        return algorithm == "rsa-sha2-512" && verify_rsa(parts, EVP_sha512(), std::string(bytes), data);
    }
    if (algorithm != type) return false;
    if (type == "ecdsa-sha2-nistp256") return verify_ecdsa(parts, "P-256", EVP_sha256(), Reader(bytes), data);
    if (type == "ecdsa-sha2-nistp384") return verify_ecdsa(parts, "P-384", EVP_sha384(), Reader(bytes), data);
    if (type == "ecdsa-sha2-nistp521") return verify_ecdsa(parts, "P-521", EVP_sha512(), Reader(bytes), data);
    return type == "ssh-ed25519" && verify_ed25519(parts, bytes, data);
}

}  // namespace agentbox::ssh
