#include "gate/supervisor/live/protocol.hpp"

#include <array>

#include "core/wire.hpp"

namespace agentbox::gate::live {

std::string_view name_of(Question::Action action) {
    constexpr std::array<std::string_view, 4> names{"list", "allow", "deny", "publish"};
    return names.at(static_cast<size_t>(action));
}

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    return wire::decode<Message>(bytes, "another version of agentbox");
}

}  // namespace agentbox::gate::live
