#include <sys/sysmacros.h>

#include <catch2/catch.hpp>

#include "fake_host.hpp"
#include "sys/text.hpp"

using namespace agentbox;
using namespace agentbox::testing;
using Catch::Contains;

namespace {

const Mount* at(const Plan& plan, const std::string& target) {
    const auto found = std::find_if(plan.mounts.begin(), plan.mounts.end(),
                                    [&](const Mount& mount) { return mount.target == Path(target); });
    return found == plan.mounts.end() ? nullptr : &*found;
}

List nodes_of(const Plan& plan) {
    List nodes;
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::device) nodes.push_back(mount.target.str());
    }
    return nodes;
}

std::string source_at(const Plan& plan, const std::string& target) {
    const Mount* mount = at(plan, target);
    return mount != nullptr && !mount->access.write ? mount->source.str() : "";
}

bool has_variable(const Plan& plan, const std::string& name, const std::string& part) {
    return any_of(plan.environment, [&](const std::string& variable) {
        return variable.starts_with(name + "=") && variable.find(part) != std::string::npos;
    });
}

const std::string card = "/sys/devices/pci0000:00/0000:01:00.0";
const std::string libraries = "/usr/lib/x86_64-linux-gnu";

void add_render_node(FakeHost& machine) {
    machine.add_device("/dev/dri/card0", makedev(226, 0));
    machine.add_device("/dev/dri/renderD128", makedev(226, 128));
    machine.add(card + "/drm/renderD128/device", FileKind::symlink, "../../../0000:01:00.0");
    machine.add("/sys/dev/char/226:128", FileKind::symlink, card + "/drm/renderD128");
}

void add_nvidia(FakeHost& machine) {
    machine.add_device("/dev/nvidia0", makedev(195, 0));
    machine.add_device("/dev/nvidiactl", makedev(195, 255));
    machine.add_device("/dev/nvidia-modeset", makedev(195, 254));
    machine.add_device("/dev/nvidia-uvm", makedev(510, 0));
    machine.add("/proc/driver/nvidia/gpus/0000:01:00.0/information");
    machine.add(card + "/numa_node");
    machine.add("/sys/bus/pci/devices/0000:01:00.0", FileKind::symlink, card);
    machine.add("/sys/module/nvidia/initstate");
    // As on Debian, by way of /etc.
    machine.add(libraries + "/nvidia/current/libcuda.so.535.1");
    machine.add("/etc/alternatives/cuda", FileKind::symlink, libraries + "/nvidia/current/libcuda.so.535.1");
    machine.add(libraries + "/libcuda.so.1", FileKind::symlink, "/etc/alternatives/cuda");
    for (const char* name : {"/libnvidia-ml.so.1", "/libc.so.6"}) machine.add(libraries + name);
    for (const char* name : {"/usr/bin/nvidia-smi", "/etc/OpenCL/vendors/nvidia.icd", "/srv/root/bin/sh"})
        machine.add(name);
}

}  // namespace

TEST_CASE("a dangerous device needs --allow-sensitive, whatever it is called") {
    const auto [number, type] = GENERATE(table<dev_t, mode_t>({{makedev(1, 1), S_IFCHR},
                                                               {makedev(1, 11), S_IFCHR},
                                                               {makedev(4, 1), S_IFCHR},
                                                               {makedev(13, 64), S_IFCHR},
                                                               {makedev(136, 3), S_IFCHR},
                                                               {makedev(226, 0), S_IFCHR},
                                                               {makedev(241, 0), S_IFCHR},
                                                               {makedev(8, 0), S_IFBLK}}));
    FakeHost machine;
    machine.add_device("/dev/innocent", number, type);
    machine.add("/sys/dev/char/241:0/uevent", FileKind::file, "MAJOR=241\nDEVNAME=nvme0\n");
    CHECK_THROWS_WITH(machine.plan({"filesystem.devices=/dev/innocent"}), Contains("--allow-sensitive"));
    CHECK(nodes_of(machine.plan({"filesystem.devices=/dev/innocent", "filesystem.allow_sensitive=true"})) ==
          List{"/dev/innocent"});
}

TEST_CASE("a serial port needs no more than its name, and keeps its alias") {
    FakeHost machine;
    machine.add_device("/dev/ttyS0", makedev(4, 64));
    machine.add("/dev/serial/by-id/board", FileKind::symlink, "../../ttyS0");
    const Plan plan = machine.plan({"filesystem.devices=/dev/serial/by-id/board"});
    CHECK(nodes_of(plan) == List{"/dev/ttyS0"});
    REQUIRE(at(plan, "/dev/serial/by-id/board") != nullptr);
    CHECK(at(plan, "/dev/serial/by-id/board")->content == "/dev/ttyS0");
}

TEST_CASE("devices are refused under every isolation but namespace") {
    FakeHost machine;
    add_nvidia(machine);
    const std::string isolation = GENERATE("process", "gvisor", "microvm");
    const std::string grant = GENERATE("filesystem.gpu=true", "filesystem.devices=/dev/nvidia0");
    CHECK_THROWS_WITH(machine.plan({"isolation=" + isolation, "workspace.mode=ro", grant}),
                      Contains("not supported under " + isolation));
}

TEST_CASE("--gpu shows NVIDIA's compute nodes and their facts, and nothing is shown without it") {
    FakeHost machine;
    add_nvidia(machine);
    CHECK(nodes_of(machine.plan()).empty());
    const Plan plan = machine.plan({"filesystem.gpu=true"});
    CHECK(nodes_of(plan) == List{"/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl"});
    for (const std::string& path : List{card, "/sys/module/nvidia", "/etc/OpenCL/vendors/nvidia.icd"})
        CHECK(source_at(plan, path) == path);
    CHECK(at(plan, "/sys/bus/pci/devices/0000:01:00.0") != nullptr);
    CHECK_FALSE(has_variable(plan, "LD_LIBRARY_PATH", ""));
    CHECK(plan.notices.empty());

    machine.entries.erase(Path("/dev/nvidia-uvm"));
    CHECK_THAT(machine.plan({"filesystem.gpu=true"}).notices.at(0), Contains("nvidia-modprobe"));
}

TEST_CASE("--gpu lends a foreign root the driver's libraries and no others") {
    FakeHost machine;
    add_nvidia(machine);
    const List flags{"filesystem.gpu=true", "filesystem.rootfs=/srv/root"};
    const Plan plan = machine.plan(flags);
    CHECK(source_at(plan, "/agentbox/gpu/lib/libcuda.so.1") ==
          libraries + "/nvidia/current/libcuda.so.535.1");
    CHECK(source_at(plan, "/agentbox/gpu/lib/libnvidia-ml.so.1") == libraries + "/libnvidia-ml.so.1");
    CHECK(source_at(plan, "/agentbox/gpu/bin/nvidia-smi") == "/usr/bin/nvidia-smi");
    CHECK(at(plan, "/agentbox/gpu/lib/libc.so.6") == nullptr);
    CHECK(has_variable(plan, "LD_LIBRARY_PATH", "=/agentbox/gpu/lib"));
    CHECK(has_variable(plan, "PATH", "/bin:/agentbox/gpu/bin"));

    machine.entries.erase(Path(libraries + "/libcuda.so.1"));
    CHECK_THROWS_WITH(machine.plan(flags), Contains("no libcuda.so.1"));
}

TEST_CASE("--gpu shows a render node with its card's facts, but not the screen") {
    FakeHost machine;
    CHECK_THROWS_WITH(machine.plan({"filesystem.gpu=true"}), Contains("drop --gpu"));
    add_render_node(machine);
    const Plan plan = machine.plan({"filesystem.gpu=true"});
    REQUIRE(nodes_of(plan) == List{"/dev/dri/renderD128"});
    CHECK_FALSE(at(plan, "/dev/dri/renderD128")->optional);
    CHECK(source_at(plan, card) == card);
    CHECK(at(plan, "/sys/dev/char/226:128") != nullptr);

    add_nvidia(machine);
    CHECK(at(machine.plan({"filesystem.gpu=true"}), "/dev/dri/renderD128")->optional);
}
