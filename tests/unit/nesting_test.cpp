#include <catch2/catch.hpp>

#include "fake_host.hpp"
#include "sys/text.hpp"

namespace agentbox::testing {
namespace {

const Mount* own_program(const Plan& plan) {
    const auto found = std::ranges::find(plan.mounts, Path("/agentbox/bin/agentbox"), &Mount::target);
    return found == plan.mounts.end() ? nullptr : &*found;
}

void install(FakeHost& fake, const char* path) {
    fake.add(path);
    fake.host.executable = Path(path);
}

}  // namespace

TEST_CASE("agentbox costs a mount only where the system folders lack it") {
    FakeHost fake;
    install(fake, "/usr/bin/agentbox");
    const Plan linked = fake.plan();
    REQUIRE(own_program(linked) != nullptr);
    CHECK(own_program(linked)->kind == MountKind::symlink);

    install(fake, "/opt/tools/agentbox");
    const Plan mounted = fake.plan();
    REQUIRE(own_program(mounted) != nullptr);
    CHECK(own_program(mounted)->kind == MountKind::bind);
    CHECK_FALSE(own_program(mounted)->access.write);
}

TEST_CASE("a binary that is hidden or gone is left out") {
    FakeHost fake;
    install(fake, "/opt/tools/agentbox");
    CHECK(own_program(fake.plan({"filesystem.hide=/opt/tools"})) == nullptr);
    fake.host.executable = Path("/opt/tools/agentbox (deleted)");
    CHECK(own_program(fake.plan()) == nullptr);
}

TEST_CASE("an inner sandbox that cannot choose its CPUs says so") {
    FakeHost fake;
    fake.host.is_nested = true;
    CHECK(fake.plan({}, "low").limits.cpus.size() == 1);
    fake.host.cpus_are_fixed = true;
    const Plan plan = fake.plan({}, "low");
    CHECK(plan.limits.cpus.empty());
    CHECK(any_of(plan.degraded,
                 [](const std::string& line) { return line.find("fixed the CPUs") != std::string::npos; }));
}

}  // namespace agentbox::testing
