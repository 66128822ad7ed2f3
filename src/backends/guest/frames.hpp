#pragma once

// What crosses the link between the bridge and a guest's init. Nothing here makes a system call.

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace agentbox::guest {

enum class FrameKind : uint8_t {
    // Both ways
    message,   ///< a piece of an encoded protocol message, to which more pieces follow
    deliver,   ///< its last piece
    attach,    ///< stream `id` stands for the message's next descriptor; the payload is an Attachment
    data,      ///< for stream `id`
    end,       ///< no more data will come
    taken,     ///< this many bytes, a uint32_t, have been passed on, and as many more may be sent
    refuse,    ///< no more data is wanted
    connect,   ///< stream `id` is a TCP connection to the payload, an Endpoint
    datagram,  ///< of flow `id`: an Endpoint and then the bytes
    // To the guest
    listen,  ///< on the payload, an Endpoint
    unlisten,
    resize,   ///< terminal `id` has the size in the payload
    hang_up,  ///< kill everything and leave
    // From the guest
    line_mode,  ///< whether terminal `id` collects whole lines, as a uint8_t
    usage,      ///< a GuestUsage
    ports,      ///< its ListeningPorts
};
constexpr FrameKind last_frame_kind = FrameKind::ports;

enum class Attachment : uint8_t { input, output, terminal };

constexpr size_t largest_payload = size_t{64} << 10;

struct Frame {
    FrameKind kind = FrameKind::message;
    uint32_t id = 0;
    std::string_view payload;
};

void append_frame(std::string& bytes, const Frame& frame);
/// Removes the first frame from `bytes`, into which it points. Empty until a whole one is there. Throws as
/// soon as its length is wrong.
std::optional<Frame> take_frame(std::string_view& bytes);

/// Throws unless `condition` holds.
void require_well_formed(bool condition);

// Both ends are the same binary, so values travel as they lie in memory.

template <typename Value>
std::string_view bytes_of(const Value& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Value>
Value value_of(std::string_view payload) {
    Value value{};
    require_well_formed(payload.size() == sizeof value);
    std::memcpy(&value, payload.data(), sizeof value);
    return value;
}

}  // namespace agentbox::guest
