#include "sys/base64.hpp"

#include <openssl/evp.h>

namespace agentbox {

std::string to_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
    text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                reinterpret_cast<const unsigned char*>(bytes.data()),
                                static_cast<int>(bytes.size())));
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    std::string bytes(text.size(), '\0');
    const int size =
        EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                        reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
    const int padding = text.ends_with("==") ? 2 : static_cast<int>(text.ends_with('='));  // decoded as zeros
    if (size < padding) return std::nullopt;
    bytes.resize(size - padding);
    return bytes;
}

}  // namespace agentbox
