#include "sys/sha256.hpp"

// Every run hashes. The EVP interface would start OpenSSL's providers, which takes longer than a start.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

namespace agentbox {

std::string sha256(std::string_view bytes) {
    SHA256_CTX context;
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256_Init(&context);
    SHA256_Update(&context, bytes.data(), bytes.size());
    SHA256_Final(digest.data(), &context);
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace agentbox
