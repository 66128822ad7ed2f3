#include <catch2/catch.hpp>

#include "service/control/protocol.hpp"
#include "sys/files.hpp"

using namespace agentbox;
using namespace agentbox::control;

TEST_CASE("a request survives the trip, and no part or extension of it is accepted") {
    const std::string bytes =
        encode(Exec{.spawn = {{"echo", ""}},
                    .settings = {{{"environment.set", Record{{"A", "b"}}}, {"--env", "/"}}},
                    .callers_folder = Path("/home")});
    const auto back = std::get<Exec>(decode(bytes));
    CHECK(back.spawn.arguments == std::vector<std::string>{"echo", ""});
    CHECK(std::get<Record>(back.settings.at(0).setting.value).at("A") == "b");
    CHECK((back.callers_folder == Path("/home") && !back.result_file));
    for (size_t size = 0; size < bytes.size(); ++size) CHECK_THROWS(decode(bytes.substr(0, size)));
    CHECK_THROWS(decode(bytes + 'x'));
}

TEST_CASE("a control message of another version, or one that means nothing, is refused") {
    std::string bytes = encode(Describe{});
    ++bytes[0];
    CHECK_THROWS_AS(decode(bytes), OtherVersion);
    CHECK_THROWS(decode(encode(Exec{})));
    CHECK_THROWS(decode(encode(Kill{{.limit = static_cast<Reason>(99)}})));
}

TEST_CASE("a result crosses the control socket whole") {
    Result result{.id = "id", .profile = "high", .reason = Reason::memory, .signal = 9, .degraded = {"x"}};
    result.denials.add({"network", "a.test:443", 2, "--allow-net a.test"});
    result.changes.omitted = 3;
    result.limits_reached = {"pids"};
    result.gate_failures.add("cannot reach a.test:443");
    result.discarded.add({"a.txt", "modified"});
    CHECK(json_without_output(std::get<Outcome>(decode(encode(Outcome{result}))).result) ==
          json_without_output(result));
}

TEST_CASE("posting never waits for the reader, and keeps order and descriptors") {
    auto [one, other] = make_socket_pair();
    Link sender(std::move(one));
    Link receiver(std::move(other));
    sender.post(Notice{std::string(size_t{4} << 20, 'x')});
    sender.post(Files{}, {make_pipe().read.get()});
    CHECK(sender.backlog() == 2);

    std::vector<Link::Received> received;
    for (Poller poller; received.size() < 2; poller.wait()) {
        sender.watch_backlog(poller);
        poller.on_readable(receiver.descriptor(), [&] {
            while (auto next = receiver.receive()) received.push_back(std::move(*next));
        });
    }
    CHECK(std::get<Notice>(received[0].message).line.size() == size_t{4} << 20);
    CHECK((received[0].descriptors.empty() && received[1].descriptors.size() == 1));
}
