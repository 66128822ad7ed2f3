#include "nesting/protocol.hpp"

#include "core/wire.hpp"

namespace agentbox::nesting {

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    auto message = wire::decode<Message>(bytes, "a nested sandbox");
    const auto* ended = std::get_if<Ended>(&message);
    if (ended != nullptr && (ended->reason < Reason::exited || ended->reason > Reason::finding))
        fail("a nested sandbox sent a malformed message");
    return message;
}

}  // namespace agentbox::nesting
