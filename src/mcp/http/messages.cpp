#include "mcp/http/messages.hpp"

#include "core/wire.hpp"

namespace agentbox::mcp::http {

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    return wire::decode<Message>(bytes, "the HTTP front");
}

}  // namespace agentbox::mcp::http
