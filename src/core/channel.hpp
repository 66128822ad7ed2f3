#pragma once

#include "core/frames.hpp"
#include "core/protocol.hpp"

namespace agentbox {

constexpr size_t largest_request = size_t{64} << 20;  ///< to init
constexpr size_t largest_report = size_t{64} << 10;   ///< from init

/// Between init and its supervisor.
class Channel : public MessageStream<protocol::Message, protocol::encode, protocol::decode> {
public:
    using MessageStream::MessageStream;
};

}  // namespace agentbox
