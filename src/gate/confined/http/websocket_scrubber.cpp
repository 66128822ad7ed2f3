#include "gate/confined/http/websocket_scrubber.hpp"

#include <utility>

#include "gate/confined/failure.hpp"

namespace agentbox::gate {
namespace {

constexpr uint8_t final_bit = 0x80;
constexpr uint8_t extension_bits = 0x70;
constexpr uint8_t opcode_bits = 0x0f;
constexpr uint8_t mask_bit = 0x80;
constexpr uint8_t continuation = 0;
constexpr size_t longest_short_length = 125;
constexpr uint8_t length_in_two_bytes = 126;
constexpr uint8_t length_in_eight_bytes = 127;

std::string as_frame(uint8_t opcode, bool is_final, std::string_view payload) {
    std::string frame(1, static_cast<char>(is_final ? opcode | final_bit : opcode));
    int length_bytes = 1;
    if (payload.size() > longest_short_length) {
        length_bytes = payload.size() > UINT16_MAX ? 8 : 2;
        frame += static_cast<char>(length_bytes == 8 ? length_in_eight_bytes : length_in_two_bytes);
    }
    while (length_bytes-- > 0) frame += static_cast<char>(payload.size() >> (8 * length_bytes));
    return frame.append(payload);
}

}  // namespace

std::optional<WebSocketScrubber::Frame> WebSocketScrubber::take_header(std::string_view& input) {
    if (input.size() < 2) return std::nullopt;
    const auto flags = static_cast<uint8_t>(input[0]);
    const auto length = static_cast<uint8_t>(input[1]);
    Frame frame{static_cast<uint8_t>(flags & opcode_bits), (flags & final_bit) != 0, length};
    if ((flags & extension_bits) != 0 || (length & mask_bit) != 0 ||
        (frame.is_control() && length > longest_short_length)) {
        throw Failure(Status::bad_gateway, "a WebSocket frame cannot be searched for secrets");
    }
    const size_t extra = length == length_in_two_bytes ? 2 : length == length_in_eight_bytes ? 8 : 0;
    if (input.size() < 2 + extra + (frame.is_control() ? length : 0)) return std::nullopt;
    if (extra > 0) frame.left = 0;
    for (const char byte : input.substr(2, extra)) frame.left = frame.left << 8 | static_cast<uint8_t>(byte);
    input.remove_prefix(2 + extra);
    if (!frame.is_control() && frame.opcode != continuation) next_opcode_ = frame.opcode;
    return frame;
}

std::string WebSocketScrubber::feed(std::string_view bytes) {
    pending_ += bytes;
    std::string_view input = pending_;
    std::string output;
    do {
        if (!frame_) frame_ = take_header(input);
        if (!frame_) break;
        Frame& frame = *frame_;
        const std::string_view payload = input.substr(0, frame.left);
        input.remove_prefix(payload.size());
        frame.left -= payload.size();
        if (frame.is_control()) {
            const std::string clean = Scrubber(substitutions_).finish(payload);
            output += as_frame(frame.opcode, true, clean.substr(0, longest_short_length));
        } else {
            const bool ends_message = frame.left == 0 && frame.is_final;
            const std::string clean = ends_message ? message_.finish(payload) : message_.feed(payload);
            if (ends_message || !clean.empty())
                output += as_frame(std::exchange(next_opcode_, continuation), ends_message, clean);
        }
        if (frame.left == 0) frame_.reset();
    } while (!input.empty());
    pending_ = std::string(input);
    return output;
}

}  // namespace agentbox::gate
