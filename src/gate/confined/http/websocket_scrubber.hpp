#pragma once

#include <cstdint>
#include <optional>

#include "gate/confined/http/scrubber.hpp"

namespace agentbox::gate {

/// Scrubs what a WebSocket server sends. A replacement changes a frame's length, and a secret can
/// span frames, so messages are framed anew (RFC 6455, section 5).
class WebSocketScrubber {
public:
    explicit WebSocketScrubber(const Substitutions& substitutions)
        : substitutions_(substitutions), message_(substitutions) {}

    /// Throws at a frame that is masked or compressed, since it cannot be searched.
    std::string feed(std::string_view bytes);

private:
    struct Frame {
        uint8_t opcode = 0;
        bool is_final = false;
        uint64_t left = 0;
        bool is_control() const { return opcode >= 8; }
    };
    std::optional<Frame> take_header(std::string_view& input);

    const Substitutions& substitutions_;
    Scrubber message_;
    std::string pending_;
    std::optional<Frame> frame_;
    uint8_t next_opcode_ = 0;  ///< the message's own until its first fragment is out
};

}  // namespace agentbox::gate
