#include <catch2/catch.hpp>

#include "fake_host.hpp"
#include "sys/text.hpp"

namespace agentbox::testing {

TEST_CASE("the socket proxy runs only where Landlock cannot refuse the sockets of a bound folder") {
    FakeHost fake;
    const auto has_proxy = [&](const std::vector<std::string>& settings, const std::string& profile) {
        return contains(fake.plan(settings, profile).seccomp.guards, Guard::ask_connects);
    };
    CHECK_FALSE(has_proxy({}, "medium"));
    fake.host.landlock_abi = 8;
    CHECK(has_proxy({}, "medium"));
    CHECK(has_proxy({"workspace.mode=ro"}, "high"));
    CHECK_FALSE(has_proxy({}, "high"));
    CHECK_FALSE(has_proxy({}, "low"));
    fake.host.listener_is_free = false;
    CHECK_FALSE(has_proxy({}, "medium"));
    CHECK(any_of(fake.plan({}, "medium").degraded,
                 [](const std::string& line) { return line.starts_with("sockets:"); }));
}

TEST_CASE("without the proxy, sockets are masked where Landlock cannot refuse them and no grant names them") {
    FakeHost fake;
    fake.host.listener_is_free = false;
    const Path socket("/home/u/project/run/db.sock");
    fake.add(socket.str(), FileKind::socket);
    const auto is_masked = [&](const std::vector<std::string>& settings, const std::string& profile) {
        return any_of(fake.plan(settings, profile).mounts, [&](const Mount& mount) {
            return mount.kind == MountKind::mask && mount.target == socket;
        });
    };
    CHECK_FALSE(is_masked({}, "medium"));
    fake.host.landlock_abi = 8;
    CHECK(is_masked({}, "medium"));
    CHECK(is_masked({"workspace.mode=ro"}, "high"));
    CHECK_FALSE(is_masked({}, "high"));  // an overlay's file is no longer the socket
    CHECK_FALSE(is_masked({"filesystem.write=run/db.sock"}, "medium"));
}

}  // namespace agentbox::testing
