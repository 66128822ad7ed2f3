#include "backends/guest/frames.hpp"

#include "core/base/error.hpp"

namespace agentbox::guest {
namespace {

struct Header {
    uint32_t kind;
    uint32_t id;
    uint32_t size;
};

}  // namespace

void require_well_formed(bool condition) {
    if (!condition) fail("the guest sent a malformed frame");
}

void append_frame(std::string& bytes, const Frame& frame) {
    bytes += bytes_of(
        Header{static_cast<uint32_t>(frame.kind), frame.id, static_cast<uint32_t>(frame.payload.size())});
    bytes += frame.payload;
}

std::optional<Frame> take_frame(std::string_view& bytes) {
    if (bytes.size() < sizeof(Header)) return std::nullopt;
    const auto header = value_of<Header>(bytes.substr(0, sizeof(Header)));
    require_well_formed(header.kind <= static_cast<uint32_t>(last_frame_kind) &&
                        header.size <= largest_payload);
    if (bytes.size() < sizeof header + header.size) return std::nullopt;
    const Frame frame{static_cast<FrameKind>(header.kind), header.id,
                      bytes.substr(sizeof header, header.size)};
    bytes.remove_prefix(sizeof header + header.size);
    return frame;
}

}  // namespace agentbox::guest
