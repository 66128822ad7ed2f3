#include "service/control/protocol.hpp"

#include "service/control/result_fields.hpp"

namespace agentbox::wire {

void fields_of(PlacedSetting& placed, auto& visit) {
    visit(placed.setting.key, placed.setting.value, placed.origin.place, placed.origin.folder);
}

}  // namespace agentbox::wire

namespace agentbox::control {
namespace {

bool is_known(std::optional<Reason> reason) {
    return !reason || (*reason >= Reason::exited && *reason <= Reason::finding);
}

bool makes_sense(const Exec& exec) {
    return !exec.spawn.arguments.empty() &&
           std::all_of(exec.spawn.streams.begin(), exec.spawn.streams.end(), [&](protocol::Stream stream) {
               return stream < protocol::Stream::terminal ||
                      (stream == protocol::Stream::terminal && exec.spawn.with_terminal);
           });
}
bool makes_sense(const Kill& kill) {
    return is_known(kill.cause.limit);
}
bool makes_sense(const Delivered& delivered) {
    return is_known(delivered.delivery.limit);
}
bool makes_sense(const Drained& drained) {
    return !drained.delivery.limit;
}
bool makes_sense(const Outcome& outcome) {
    return is_known(outcome.result.reason);
}
bool makes_sense(const auto& /*other*/) {
    return true;
}

}  // namespace

std::string encode(const Message& message) {
    wire::Writer writer;
    writer(version, message);
    return std::move(writer.bytes);
}

Message decode(std::string_view bytes) {
    wire::Reader reader{bytes, "the other end of the control socket"};
    uint16_t their_version = 0;
    reader.take(their_version);
    if (their_version != version)
        throw OtherVersion("it was started by another version of agentbox; stop it, and start it again");
    Message message;
    reader.take(message);
    reader.require(reader.bytes.empty() &&
                   std::visit([](const auto& body) { return makes_sense(body); }, message));
    return message;
}

}  // namespace agentbox::control
