#include "gate/shared/openssl.hpp"

#include <openssl/err.h>

#include <array>

#include "core/base/error.hpp"

namespace agentbox::gate {

void start_openssl() {
    require_openssl(OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr) == 1,
                    "start OpenSSL");
}

void require_openssl(bool succeeded, std::string_view step) {
    if (succeeded) return;
    const char* reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    fail("cannot {}: {}", step, reason == nullptr ? "OpenSSL gives no reason" : reason);
}

std::string digest(const EVP_MD* algorithm, std::string_view bytes) {
    std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
    unsigned size = 0;
    require_openssl(EVP_Digest(bytes.data(), bytes.size(), hash.data(), &size, algorithm, nullptr) == 1,
                    "compute a hash");
    return {hash.begin(), hash.begin() + size};
}

}  // namespace agentbox::gate
