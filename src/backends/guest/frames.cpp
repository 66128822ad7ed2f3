#include "backends/guest/frames.hpp"

#include "core/base/error.hpp"
#include "core/framing.hpp"
#include "core/wire.hpp"

namespace agentbox::guest {
void require_well_formed(bool condition) {
    if (!condition) fail("the guest sent a malformed frame");
}

void append_frame(std::string& bytes, const Frame& frame) {
    bytes += framed(wire::encode(std::pair(frame.kind, frame.id)).append(frame.payload));
}

std::optional<Frame> take_frame(std::string_view& bytes) {
    Frame frame;
    const size_t length = body_length(bytes);
    require_well_formed(length <= sizeof frame.kind + sizeof frame.id + largest_payload);
    if (bytes.size() < frame_header_size + length) return std::nullopt;
    wire::Reader reader{bytes.substr(frame_header_size, length), "the guest"};
    reader(frame.kind, frame.id);
    require_well_formed(frame.kind <= last_frame_kind);
    frame.payload = reader.bytes;
    bytes.remove_prefix(frame_header_size + length);
    return frame;
}

}  // namespace agentbox::guest
