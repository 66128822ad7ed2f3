#include <catch2/catch.hpp>

#include "backends/guest/walls.hpp"
#include "fake_host.hpp"
#include "host/virtualization.hpp"
#include "sys/text.hpp"

namespace agentbox::testing {
namespace {

Plan machine_plan(const std::vector<std::string>& assignments) {
    FakeHost fake;
    fake.add("/usr/bin/qemu-system-x86_64");
    PlanAdditions additions;
    additions.boot = {.kernel = Path("/var/lib/agentbox/kernel/kernel"),
                      .initrd = fake.host.own.data / "initrd/a.cpio",
                      .host_memory_bytes = uint64_t{16} << 30};
    return make_plan(policy_with(assignments, "critical"), fake.host, "id", additions);
}

std::vector<std::string> values_of(const Plan& plan, std::string_view option) {
    const std::vector<std::string>& words = plan.guest.launcher;
    std::vector<std::string> values;
    for (size_t i = 1; i < words.size(); ++i) {
        if (words[i - 1] == option) values.push_back(words[i]);
    }
    return values;
}

bool shows_kvm(const Plan& plan) {
    return any_of(plan.guest.files, [](const MonitorFile& file) { return file.source == Path(kvm_device); });
}

bool admits_emulation(const Plan& plan) {
    return any_of(plan.degraded, [](const std::string& entry) { return entry.starts_with("microvm:"); });
}

}  // namespace

TEST_CASE("a virtual machine uses KVM alone, unless emulation is asked for and admitted") {
    const Plan kvm = machine_plan({});
    CHECK(values_of(kvm, "-accel") == std::vector<std::string>{"kvm"});
    CHECK((shows_kvm(kvm) && !admits_emulation(kvm)));
    CHECK_THAT(values_of(kvm, "-append").at(0), !Catch::Contains("mitigations=off"));

    const Plan emulated = machine_plan({"microvm.accel=tcg"});
    CHECK(values_of(emulated, "-accel").at(0).starts_with("tcg"));
    CHECK((!shows_kvm(emulated) && admits_emulation(emulated)));
}

TEST_CASE("emulated CPUs take turns on one thread, since a guest can hang otherwise") {
    CHECK_THAT(values_of(machine_plan({"microvm.accel=tcg"}), "-accel").at(0),
               Catch::Contains(",thread=single"));
}

TEST_CASE("a virtual machine has no network device, whatever the gate allows") {
    const Plan plan = machine_plan({"network.mode=public"});
    CHECK(values_of(plan, "-nic") == std::vector<std::string>{"none"});
    CHECK(contains(plan.guest.launcher, "-nodefaults"));
    for (const std::string& device : values_of(plan, "-device"))
        CHECK_THAT(device, Catch::Matches("(virtio-(serial|rng|9p)-device|virtserialport)(,.*)?"));
}

TEST_CASE("QEMU may open /dev/kvm and send it requests, and may read nothing in /proc") {
    const auto rules = plan_for_monitor(machine_plan({})).landlock.rules;
    CHECK(any_of(rules, [](const PathRule& rule) {
        return rule.path == Path(kvm_device) && rule.kind == PathRule::Kind::device;
    }));
    CHECK(!any_of(rules, [](const PathRule& rule) { return rule.path.contains(Path("/proc/keys")); }));
}

TEST_CASE("a run that could replace QEMU is refused") {
    CHECK_THROWS_WITH(machine_plan({"filesystem.write=/usr/bin"}),
                      Catch::Contains("part of the sandbox's wall"));
    CHECK_NOTHROW(machine_plan({"filesystem.read=/usr/bin"}));
}

TEST_CASE("the limits are the guest's size, within the host's") {
    const auto size = [](const std::vector<std::string>& assignments) {
        const Plan plan = machine_plan(assignments);
        return fmt::format("{} {}", values_of(plan, "-m").at(0), values_of(plan, "-smp").at(0));
    };
    CHECK(size({}) == "512M 1");
    CHECK(size({"limits.memory=1.5G", "limits.cpus=2.5"}) == "1536M 3");
    CHECK(size({"limits.memory=none", "limits.cpus=none"}) == "8192M 6");
    CHECK(size({"limits.memory=64G", "limits.cpus=99"}) == "16384M 6");
}

TEST_CASE("the CPU's flags and then the device decide whether KVM is tried") {
    FakeHost fake;
    fake.add("/proc/cpuinfo", FileKind::file, "flags\t\t: fpu svm_lock\nvmx flags\t: ept\n");
    CHECK_THAT(find_kvm_obstacle(fake.host).value().cause, Catch::Contains("neither vmx nor svm"));
    fake.add("/proc/cpuinfo", FileKind::file, "processor\t: 0\nflags\t\t: fpu vmx\n");
    CHECK(find_kvm_obstacle(fake.host).value().cause == "there is no /dev/kvm");
}

}  // namespace agentbox::testing
