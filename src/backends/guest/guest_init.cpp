#include "backends/guest/guest_init.hpp"

#include <sched.h>
#include <sys/prctl.h>

#include <csignal>
#include <future>
#include <thread>

#include "backends/guest/relay.hpp"
#include "core/base/error.hpp"
#include "core/confine.hpp"
#include "core/wire.hpp"
#include "jobs/jobs.hpp"
#include "sys/files.hpp"
#include "sys/notice.hpp"

namespace agentbox::guest {
namespace {

using namespace protocol;

[[noreturn]] void give_up(const std::exception& error) {
    notice(error.what());
    _exit(EXIT_FAILURE);
}

/// A thread, because init kills and stops every other process. It has descriptors of its own, or each child
/// that init forks would keep every stream from ending.
Channel start_relay(Relay& relay, int link) {
    auto [ours, theirs] = make_socket_pair();
    std::promise<void> is_apart;
    const std::future<void> apart = is_apart.get_future();
    std::thread([&relay, inits = ours.get(), own = theirs.get(), is_apart = std::move(is_apart)]() mutable {
        try {
            check(unshare(CLONE_FILES), "give the relay its own descriptors");
            close(inits);
            is_apart.set_value();
            relay.serve(Fd(own));
        } catch (const std::exception& error) {
            give_up(error);
        }
    }).detach();
    apart.wait();
    close(link);
    return {std::move(ours), largest_request};
}

void serve(const Spec& spec, Channel& relay) {
    Jobs jobs(spec, relay, {});
    try {
        confine(spec);
        relay.send(Ready{});
        jobs.serve();
    } catch (const SystemError& error) {
        if (!jobs.has_started_command()) relay.send(SetupFailed::from(error));
    }
    relay.send(kill_all_processes());
}

}  // namespace

void run_init(Fd link, Kernel& kernel) try {
    sigset_t all;
    sigfillset(&all);
    check(sigprocmask(SIG_SETMASK, &all, nullptr), "block signals");
    const int link_number = link.get();
    Relay relay(std::move(link), kernel);
    Build build = relay.receive_build();
    const auto plan = wire::decode<GuestPlan>(build.backend_data, "the bridge");
    kernel.enter(build.spec, plan);
    umask(plan.file_mode_mask);
    setsid();  // fails only where we lead a session already
    prctl(PR_SET_NAME, "agentbox-init");
    check(prctl(PR_SET_DUMPABLE, 0), "close init to inspection");

    Channel channel = start_relay(relay, link_number);
    serve(build.spec, channel);
    // A monitor may drop what is still on its way if the guest ends, so the bridge does the ending.
    for (;;) pause();
} catch (const std::exception& error) {
    give_up(error);
}

}  // namespace agentbox::guest
