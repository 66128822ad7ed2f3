#include "plan/root.hpp"

#include <catch2/catch.hpp>

#include "fake_host.hpp"
#include "sys/text.hpp"

using namespace agentbox;
using namespace agentbox::testing;

TEST_CASE("no Landlock rule of a root's reaches the workspace or the scratch folders") {
    FakeHost machine;
    for (const char* name : {"/srv/root/bin/sh", "/srv/root/home/u/other/tool", "/srv/root/tmp/tool"})
        machine.add(name);
    const Plan plan = machine.plan({"filesystem.rootfs=/srv/root", "workspace.exec=false"});
    const auto can_execute = [&](const char* path) {
        return any_of(plan.landlock.rules, [&](const PathRule& rule) {
            return rule.access.execute && rule.path.contains(Path(path));
        });
    };
    CHECK(can_execute("/bin/sh"));
    CHECK(can_execute("/home/u/other/tool"));
    CHECK_FALSE(can_execute("/home/u/project/tool"));
    CHECK_FALSE(can_execute("/tmp/tool"));
}

TEST_CASE("a root's sockets are listed as within reach where Landlock cannot close them") {
    FakeHost machine;
    machine.add("/srv/root/bin/sh");
    const auto mentions_sockets = [&] {
        return any_of(machine.plan({"filesystem.rootfs=/srv/root"}).degraded,
                      [](const std::string& line) { return line.starts_with("sockets:"); });
    };
    CHECK_FALSE(mentions_sockets());
    machine.host.landlock_abi = 8;
    CHECK_FALSE(mentions_sockets());
    machine.host.listener_is_free = false;
    CHECK(mentions_sockets());
}
