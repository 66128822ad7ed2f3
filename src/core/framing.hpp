#pragma once

// The one way in which messages are set apart on a stream: each comes behind its length.

#include <cstdint>
#include <cstring>
#include <string>

namespace agentbox {

constexpr size_t frame_header_size = sizeof(uint32_t);

inline std::string framed(std::string_view body) {
    const auto length = static_cast<uint32_t>(body.size());
    return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(body);
}

/// The length of the body of the frame that `bytes` begins with; zero until its header is whole.
inline size_t body_length(std::string_view bytes) {
    uint32_t length = 0;
    if (bytes.size() >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
    return length;
}

}  // namespace agentbox
