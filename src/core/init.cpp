#include "core/init.hpp"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstring>

#include "core/confine.hpp"
#include "core/ids.hpp"
#include "core/mount_calls.hpp"
#include "core/network.hpp"
#include "core/socket_proxy.hpp"
#include "core/wire.hpp"

namespace agentbox {

namespace {

using namespace protocol;

/// Init must keep none of the caller's files or text within reach.
void shed_inheritance(unsigned kept) {
    if (kept > STDERR_FILENO + 1)
        check(close_range(STDERR_FILENO + 1, kept - 1, 0), "close inherited descriptors");
    check(close_range(kept + 1, ~0U, 0), "close inherited descriptors");
    // Something inert holds 0, 1 and 2, so that no descriptor that we receive lands there.
    const Fd inert(check(eventfd(0, EFD_CLOEXEC), "close inherited descriptors"));
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        check(dup2(inert.get(), stream), "close inherited descriptors");

    // The arguments and the environment lie just below the executable's name.
    char* const start = program_invocation_name;
    const auto* end = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
    if (end > start) std::memset(start, 0, end - start);
    prctl(PR_SET_NAME, "agentbox-init");
    check(setsid(), "leave the caller's session");
}

}  // namespace

void Init::run() {
    try {
        shed_inheritance(supervisor_.descriptor());
        raise_walls();
        serve();
    } catch (const std::exception& error) {
        if (!has_started_command()) supervisor_.send(SetupFailed::from(error));
    }
    const Emptied totals = kill_everything();
    image_lock_.reset();  // agentbox returns before we exit, and `image rm` may come next
    supervisor_.send(totals);
    // The kernel empties a pid namespace when its first process ends. No destructor of the launcher's may
    // run.
    _exit(EXIT_SUCCESS);
}

void NamespaceInit::raise_walls() {
    enter_namespaces();
    // What needs no spec is done while the supervisor plans.
    empty_bounding_set();
    // The supervisor measures the sandbox through these, and covers files that the host replaces.
    handover_.emplace_back(Role::mount_namespace, check(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC),
                                                        "keep a handle to", "the mounts"));
    // A nested sandbox is started in there.
    handover_.emplace_back(Role::pid_namespace, check(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC),
                                                      "keep a handle to", "the processes"));
    for (const char* table : {"/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"}) {
        if (Fd file = open_at(AT_FDCWD, table, O_RDONLY))
            handover_.emplace_back(Role::ipc_table, std::move(file));
    }
    receive_spec();
    Root root(spec_);
    build_root(root);
    enter_root(root.descriptor());
    finish_set_up();

    // Made now, because the filters may put the call to a supervisor that is not listening yet.
    auto [ours, relay] =
        spec_.seccomp.asks_supervisor ? make_socket_pair(SOCK_SEQPACKET) : std::pair<Fd, Fd>();
    if (!backend_data_.empty()) {
        const Fd& scratch = std::ranges::find(handover_, Role::scratch, &Handover::value_type::first)->second;
        SocketProxy::instance =
            new SocketProxy(spec_, wire::decode<Filter>(backend_data_, "the supervisor"), scratch.get());
    }
    calls_ = confine(spec_);
    const auto report = [this, passed = std::vector{calls_.get(), relay.get()}] {
        if (spec_.seccomp.asks_supervisor && !supervisor_.send(Listening{}, passed))
            throw SystemError("reach the supervisor", errno);
        report_ready();
    };
    // With a proxy, this thread's sendmsg would wait for an answer that nobody can give yet.
    const auto report_or_exit = [&] {
        try {
            report();
        } catch (const std::exception& error) {
            supervisor_.send(SetupFailed::from(error));
            _exit(EXIT_FAILURE);
        }
    };
    SocketProxy::instance != nullptr ? SocketProxy::instance->run(report_or_exit) : report();
    if (spec_.seccomp.asks_supervisor) calls_ = std::move(ours);
}

void Init::enter_namespaces() {
    check(unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP), Step::create_namespaces);
    enter_new_network();
    const std::string_view host_name = "agentbox";
    check(sethostname(host_name.data(), host_name.size()), Step::set_host_name);
    make_mounts_private();
}

template <typename Expected>
Channel::Received Init::expect() {
    auto received = supervisor_.wait_and_receive();
    if (!received || !std::holds_alternative<Expected>(received->message))
        fail("the supervisor broke off the set-up");
    return std::move(*received);
}

void Init::receive_spec() {
    Channel::Received received = expect<Build>();
    auto& build = std::get<Build>(received.message);
    spec_ = std::move(build.spec);
    backend_data_ = std::move(build.backend_data);
    backend_descriptors_ = std::move(received.descriptors);
    if (spec_.needs_socket_source && !backend_descriptors_.empty()) {
        socket_requests_ = std::move(backend_descriptors_.front());
        backend_descriptors_.erase(backend_descriptors_.begin());
    }
    if (spec_.sets_own_oom_score) {
        oom_score_ = open_at(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY);
        try_write_all(oom_score_.get(), "1000");
    }
    request_security_label(spec_.security);
    callers_mask_ = umask(0);
}

std::vector<Fd> Init::wait_for_supervisor() {
    return expect<Proceed>().descriptors;
}

void Init::build_root(Root& root) {
    wait_for_supervisor();  // ids are mapped
    if (spec_.identity.is_other_user) switch_to_sandbox_user(spec_.identity);
    // However the supervisor dies, init dies too. A change of ids would have cleared this.
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie init to the supervisor");
    root.build(handover_, [this] { return wait_for_supervisor(); });
    image_lock_ = root.take_image_lock();
    for (const Listener& listener : spec_.listeners)
        handover_.emplace_back(Role::listener, open_listener(listener, spec_, root.descriptor()));
}

void Init::finish_set_up() const {
    umask(callers_mask_);
    check(prctl(PR_SET_DUMPABLE, 0), "close init to inspection");
}

void Init::report_ready() {
    Ready ready;
    std::vector<int> descriptors;
    for (const auto& [role, descriptor] : handover_) {
        ready.roles.push_back(role);
        descriptors.push_back(descriptor.get());
    }
    if (!supervisor_.send(ready, descriptors)) throw SystemError("reach the supervisor", errno);
    handover_.clear();
}

}  // namespace agentbox
