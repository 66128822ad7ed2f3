// The low-level calls need neither OpenSSL's start-up nor its tables.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "image/digest.hpp"

#include <openssl/sha.h>

#include <array>

#include "core/base/error.hpp"

namespace agentbox::image {
namespace {

constexpr std::string_view prefix = "sha256:";

}  // namespace

Digester::Digester() : state_(std::make_unique<SHA256_CTX>()) {
    SHA256_Init(state_.get());
}

Digester::~Digester() = default;

void Digester::add(std::string_view bytes) {
    SHA256_Update(state_.get(), bytes.data(), bytes.size());
}

Chunks Digester::watching(Chunks source) {
    return [this, source = std::move(source)] {
        const std::string_view chunk = source();
        add(chunk);
        return chunk;
    };
}

std::string Digester::finish() {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
    SHA256_Final(hash.data(), state_.get());
    return fmt::format("{}{:02x}", prefix, fmt::join(hash, ""));
}

std::string digest_of(std::string_view bytes) {
    Digester digester;
    digester.add(bytes);
    return digester.finish();
}

void require_digest_form(std::string_view text) {
    constexpr size_t length = prefix.size() + (size_t{2} * SHA256_DIGEST_LENGTH);
    if (!text.starts_with(prefix) || text.size() != length ||
        text.find_first_not_of("0123456789abcdef", prefix.size()) != std::string_view::npos) {
        fail("'{}' is not a SHA-256 digest, the only kind that agentbox checks", text.substr(0, length));
    }
}

void require_digest(std::string_view found, std::string_view expected, std::string_view what) {
    if (found != expected) {
        fail("{} has the digest {}, not {}; the image is damaged or was changed, so fetch it again", what,
             found, expected);
    }
}

}  // namespace agentbox::image
