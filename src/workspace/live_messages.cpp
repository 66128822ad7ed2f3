#include "workspace/live_messages.hpp"

#include <fcntl.h>

#include "core/wire.hpp"

namespace agentbox {
namespace {

[[noreturn]] void fail_for_hang_up() {
    fail("the sandbox ended before it answered; see `agentbox ps`");
}

}  // namespace

LiveLink::LiveLink(int connection)
    : stream_(Fd(check(fcntl(connection, F_DUPFD_CLOEXEC, 0), "hold a connection")), INT32_MAX) {}

std::string LiveLink::encode(const Message& message) {
    return wire::encode(message);
}

LiveLink::Message LiveLink::decode(std::string_view bytes) {
    return wire::decode<Message>(bytes, "another version of agentbox");
}

void LiveLink::send_message(const Message& message) const {
    if (!stream_.send(message)) fail_for_hang_up();
}

LiveLink::Message LiveLink::receive_message() {
    auto received = stream_.wait_and_receive();
    if (!received) fail_for_hang_up();
    return std::move(received->message);
}

}  // namespace agentbox
