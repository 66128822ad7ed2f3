#include "mcp/excerpt.hpp"

#include <fmt/format.h>

#include <utility>

#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

// It goes to a model, twice, and escaping can make a byte seven.
constexpr size_t half = size_t{32} << 10;

}  // namespace

void Excerpt::add(std::string_view bytes) {
    bytes_ += bytes;
    if (bytes_.size() <= 2 * half) return;
    left_out_ += bytes_.size() - 2 * half;
    bytes_.erase(half, bytes_.size() - 2 * half);
}

std::string Excerpt::take(bool may_go_on) {
    const std::string all = std::exchange(bytes_, {});
    const std::string_view bytes = may_go_on ? to_whole_characters(all) : all;
    bytes_ = all.substr(bytes.size());
    if (!is_cut()) return valid_utf8(bytes);
    return fmt::format("{}\n[agentbox: {} bytes left out]\n{}", valid_utf8(bytes.substr(0, half)),
                       std::exchange(left_out_, 0), valid_utf8(bytes.substr(half)));
}

std::string_view to_whole_characters(std::string_view bytes) {
    for (size_t held = 1; held <= std::min<size_t>(3, bytes.size()); ++held) {
        const auto byte = static_cast<unsigned char>(bytes[bytes.size() - held]);
        if (byte >= 0x80 && byte < 0xC0) continue;  // it continues a character
        const size_t needed = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
        return bytes.substr(0, bytes.size() - (held < needed ? held : 0));
    }
    return bytes;
}

}  // namespace agentbox::mcp
