#include "ssh/shared/encoding.hpp"

#include <climits>
#include <utility>

#include "core/base/error.hpp"

namespace agentbox::ssh {

std::string_view Reader::raw(size_t size) {
    if (size > rest_.size()) fail("an ssh message ends too soon");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
}

uint32_t Reader::number() {
    uint32_t value = 0;
    for (const char part : raw(sizeof value)) value = value << CHAR_BIT | static_cast<uint8_t>(part);
    return value;
}

uint64_t Reader::long_number() {
    const uint64_t high = number();
    return high << 32U | number();
}

void Reader::require_end() const {
    if (!rest_.empty()) fail("an ssh message goes on too long");
}

std::string as_byte(uint8_t value) {
    return {static_cast<char>(value)};
}

std::string as_number(uint32_t value) {
    std::string bytes;
    for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(value >> shift);
    return bytes;
}

std::string as_string(std::string_view bytes) {
    return as_number(static_cast<uint32_t>(bytes.size())).append(bytes);
}

size_t whole_message(std::string_view bytes) {
    constexpr size_t longest = size_t{64} << 10;
    if (bytes.size() < sizeof(uint32_t)) return 0;
    const size_t size = sizeof(uint32_t) + Reader(bytes).number();
    if (size > longest) fail("an ssh message is too long");
    return size <= bytes.size() ? size : 0;
}

}  // namespace agentbox::ssh
