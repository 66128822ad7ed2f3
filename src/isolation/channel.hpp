#pragma once

#include "isolation/frames.hpp"
#include "isolation/protocol.hpp"

namespace agentbox {

/// Between init and its supervisor.
class Channel : public MessageStream<protocol::Message, protocol::encode, protocol::decode> {
public:
    using MessageStream::MessageStream;
};

}  // namespace agentbox
