#include <catch2/catch.hpp>

#include "fake_host.hpp"
#include "sys/text.hpp"

namespace agentbox::testing {

TEST_CASE("the host's sockets are masked only where Landlock cannot refuse them and no grant names them") {
    FakeHost fake;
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
