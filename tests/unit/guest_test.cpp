#include <sys/socket.h>

#include <catch2/catch.hpp>

#include "backends/guest/host_ports.hpp"
#include "backends/guest/walls.hpp"
#include "fake_host.hpp"
#include "sys/text.hpp"

using namespace agentbox;
using namespace agentbox::guest;
using namespace agentbox::testing;
using Catch::Contains;

namespace {

/// The bridge's end of a link, with the test as the guest.
struct Bench {
    explicit Bench(std::pair<Fd, Fd> ends = make_socket_pair())
        : guest(std::move(ends.first)), link(std::move(ends.second), 100) {}

    /// Runs the bridge's side until it has nothing to do, and returns what it sent.
    std::string settle() {
        std::string sent;
        for (int turn = 0; turn < 32; ++turn) {
            Poller poller;
            streams.watch(poller);
            link.watch_output(poller);
            poller.at(Clock::now(), [] {});
            poller.wait();
            std::array<char, largest_payload> block;
            const ssize_t count = recv(guest.get(), block.data(), block.size(), MSG_DONTWAIT);
            sent.append(block.data(), std::max<ssize_t>(count, 0));
        }
        return sent;
    }

    Fd guest;
    Link link;
    Multiplexer streams{link, Multiplexer::Side::host};
    HostPorts ports{link, streams, Fd()};
};

size_t bytes_in(std::string_view frames, FrameKind kind) {
    size_t total = 0;
    while (const auto frame = take_frame(frames)) total += frame->kind == kind ? frame->payload.size() : 0;
    return total;
}

Plan gvisor_plan(const std::vector<std::string>& assignments) {
    FakeHost machine;
    machine.add("/usr/bin/runsc");
    auto all = assignments;
    all.emplace_back("isolation=gvisor");
    return machine.plan(all);
}

}  // namespace

TEST_CASE("a frame is taken only when whole, and a wrong header is refused at once") {
    std::string bytes;
    append_frame(bytes, {FrameKind::data, 7, "abc"});
    for (size_t size = 0; size < bytes.size(); ++size) {
        std::string_view part(bytes.data(), size);
        CHECK_FALSE(take_frame(part));
    }
    std::string_view whole = bytes;
    CHECK(take_frame(whole).value().payload == "abc");
    CHECK(whole.empty());
    for (const size_t field : {3, 4}) {  // the length's highest byte, and the kind
        std::string wrong = bytes;
        wrong[field] = 100;
        std::string_view view = wrong;
        CHECK_THROWS_WITH(take_frame(view), Contains("malformed"));
    }
}

TEST_CASE("a guest cannot make the bridge hold more than a window, or a long message") {
    Bench bench;
    const Pipe pipe = make_pipe();
    const StreamId id = bench.streams.open(Fd(dup(pipe.write.get())), Multiplexer::Use::write);
    const std::string block(largest_payload, 'x');
    const auto flood = [&] {
        for (int i = 0; i < 64; ++i) bench.streams.handle({FrameKind::data, id, block});
    };
    CHECK_THROWS_WITH(flood(), Contains("malformed"));
    CHECK_THROWS_WITH(bench.link.assemble({FrameKind::message, 0, block}), Contains("malformed"));
}

TEST_CASE("a stream sends one window until the other side has passed it on") {
    Bench bench;
    const StreamId id = bench.streams.open(open_at(AT_FDCWD, "/dev/zero", O_RDONLY), Multiplexer::Use::read);
    const size_t window = bytes_in(bench.settle(), FrameKind::data);
    CHECK(window == 128 << 10);
    bench.streams.handle({FrameKind::taken, id, bytes_of(uint32_t{10})});
    CHECK(bytes_in(bench.settle(), FrameKind::data) == 10);
    bench.streams.handle({FrameKind::taken, id, bytes_of(UINT32_MAX)});
    CHECK(bytes_in(bench.settle(), FrameKind::data) == window);
}

TEST_CASE("the bridge dials only the doors that it announced, and only so often") {
    Bench bench;
    const Fd door = listen_at(loopback_endpoint(AF_INET, 0));
    const auto address = endpoint_of(door.get()).value();
    bench.ports.handle({FrameKind::connect, 2, bytes_of(address)});
    CHECK(bench.streams.size() == 0);
    CHECK_FALSE(Fd(accept(door.get(), nullptr, nullptr)));

    bench.ports.announce(door.get());
    for (StreamId id = 2; id <= 2 * 600; id += 2)
        bench.ports.handle({FrameKind::connect, id, bytes_of(address)});
    CHECK(bench.streams.size() == 512);
    CHECK_THROWS(bench.ports.handle({FrameKind::connect, 2, bytes_of(address)}));  // in use
    CHECK_THROWS(bench.ports.handle({FrameKind::connect, 1, bytes_of(address)}));  // the bridge's to give
    CHECK_THROWS(bench.ports.handle({FrameKind::datagram, 0, bytes_of(address)}));
}

TEST_CASE("a guest is told no path of the host's monitor, and the monitor keeps the guards on host files") {
    const Plan plan = gvisor_plan({"workspace.mode=rw", "workspace.exec=false", "syscalls.allow=keyctl"});
    const Plan inner = plan_for_guest(plan);
    CHECK((inner.mounts.empty() && inner.guest.files.empty() && inner.guest.launcher.empty()));
    CHECK(contains(inner.seccomp.guards, Guard::no_memfd));
    CHECK_FALSE(
        any_of(inner.guest.mounts, [](const GuestMount& mount) { return mount.write && mount.execute; }));

    const Plan monitor = plan_for_monitor(plan);
    CHECK(contains(monitor.seccomp.guards, Guard::no_setuid));
    CHECK_FALSE(contains(monitor.seccomp.adjustments.allow, "keyctl"));
    CHECK_FALSE(any_of(plan.mounts, [](const Mount& mount) { return mount.kind == MountKind::proc; }));
}

TEST_CASE("runsc is taken neither from PATH nor from a folder that the run can write to") {
    FakeHost machine;
    machine.add("/home/u/project/bin/runsc");
    machine.host.environment["PATH"] = "/home/u/project/bin";
    CHECK_THROWS_WITH(machine.plan({"isolation=gvisor"}), Contains("install the package 'runsc'"));
    machine.add("/usr/bin/runsc", FileKind::symlink, "/home/u/project/bin/runsc");
    CHECK_THROWS_WITH(machine.plan({"isolation=gvisor", "workspace.mode=rw"}),
                      Contains("lies in the writable"));
    CHECK_NOTHROW(machine.plan({"isolation=gvisor"}));
}
