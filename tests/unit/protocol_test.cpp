#include <catch2/catch.hpp>

#include "core/channel.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

using namespace agentbox;
using namespace agentbox::protocol;

TEST_CASE("a message survives the trip, and no part or extension of it is accepted") {
    const std::string bytes = encode(SetupFailed{"mount", 5, std::string("a\0b", 3)});
    const auto back = std::get<SetupFailed>(decode(bytes));
    CHECK((back.action == "mount" && back.error == 5 && back.path.size() == 3));
    for (size_t size = 0; size < bytes.size(); ++size) CHECK_THROWS(decode(bytes.substr(0, size)));
    CHECK_THROWS(decode(bytes + 'x'));
    CHECK_THROWS(decode("\xff"));
}

TEST_CASE("descriptors stay with their message, and an oversized frame is refused unread") {
    auto [one, other] = make_socket_pair();
    const Channel sender(std::move(one), 0);
    Channel receiver(std::move(other), 64);
    sender.send(Waited{1});
    sender.send(Listening{}, {sender.descriptor()});
    CHECK(receiver.receive().value().descriptors.empty());
    CHECK(receiver.receive().value().descriptors.size() == 1);
    CHECK_FALSE(receiver.receive());
    sender.send(SetupFailed{std::string(100, 'x')});
    CHECK_THROWS(receiver.receive());
}

TEST_CASE("text from the sandbox cannot steer a terminal or break JSON") {
    CHECK(printable("é\x1b\n\xc2\x9b\xff") == "é\\x1b\\x0a\\xc2\\x9b\\xff");
    CHECK(valid_utf8("é\xc0\xaf\xed\xa0\x80") == "é�����");
}
