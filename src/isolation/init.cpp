// Init raises the walls, starts the command, reaps orphans, and kills what is left when the supervisor
// hangs up or dies. It is born with every signal blocked.

#include "isolation/init.hpp"

#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <cstring>

#include "isolation/host_scratch.hpp"
#include "isolation/ids.hpp"
#include "isolation/mount_calls.hpp"
#include "isolation/network.hpp"
#include "isolation/root.hpp"
#include "isolation/spawn.hpp"
#include "sys/error.hpp"
#include "sys/event_loop.hpp"
#include "sys/processes.hpp"

namespace agentbox {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

constexpr size_t largest_request = size_t{64} << 20;

/// Init is a copy of the launcher, and must keep none of the caller's files or text within reach.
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

/// What needs no plan. It happens while the supervisor is still making one.
void prepare(unsigned channel, bool has_namespaces) {
    shed_inheritance(channel);
    if (!has_namespaces) return;
    enter_new_network();
    const std::string_view host_name = "agentbox";
    check(sethostname(host_name.data(), host_name.size()), "set the host name");
    make_mounts_private();
}

class Init {
public:
    explicit Init(Channel& supervisor) : supervisor_(supervisor) {}

    void receive_plan() {
        Channel::Received received = expect<Build>();
        plan_ = std::move(std::get<Build>(received.message).plan);
        if (!received.descriptors.empty()) socket_requests_ = std::move(received.descriptors.front());
    }

    void set_up() {
        filters_.emplace(plan_.seccomp);
        request_security_label(plan_.security);
        const mode_t callers_mask = umask(0);
        Offer offer = plan_.has_namespaces() ? set_up_namespaces() : set_up_shared_host();
        umask(callers_mask);
        check(prctl(PR_SET_DUMPABLE, 0), "close init to inspection");

        Ready ready;
        std::vector<int> descriptors;
        for (const auto& [role, descriptor] : offer) {
            ready.roles.push_back(role);
            descriptors.push_back(descriptor.get());
        }
        if (plan_.has_namespaces()) confine(plan_, *filters_, supervisor_);
        if (!supervisor_.send(ready, descriptors)) throw SystemError("reach the supervisor", errno);
    }

    void serve() {
        sigset_t child_changed;
        sigemptyset(&child_changed);
        sigaddset(&child_changed, SIGCHLD);
        const Fd children(
            check(signalfd(-1, &child_changed, SFD_CLOEXEC | SFD_NONBLOCK), "watch for children"));
        for (Wakeups wakeups; !supervisor_.has_ended() && (command_ || !ends_with_command_); wakeups.wait()) {
            wakeups.on_readable(supervisor_.descriptor(), [&] {
                while (const auto received = supervisor_.receive()) obey(*received);
            });
            wakeups.on_readable(children.get(), [&] {
                signalfd_siginfo unused{};
                if (read(children.get(), &unused, sizeof unused) > 0) reap();
            });
            wakeups.on_readable(socket_requests_.get(), [&] {
                if (!serve_socket_request(socket_requests_.get())) socket_requests_.reset();
            });
            // A timer can be set to deliver SIGCONT, so stopping once is not enough.
            if (is_paused_)
                wakeups.at(Clock::now() + 20ms, [&] { signal_everyone(is_paused_ ? SIGSTOP : 0); });
        }
    }

    Emptied kill_everything() {
        Emptied totals;
        if (is_pid_one()) kill(-1, SIGKILL);
        for (;;) {
            // Only a child's id cannot be reused under us. Each death makes its children ours.
            const std::vector<pid_t> children =
                is_pid_one() ? std::vector<pid_t>() : children_of_thread(getpid(), getpid());
            for (const pid_t child : children) kill(child, SIGKILL);
            if (waitpid(-1, nullptr, __WALL | (is_pid_one() || !children.empty() ? 0 : WNOHANG)) < 0) break;
            do {
                ++totals.processes_killed;
            } while (waitpid(-1, nullptr, __WALL | WNOHANG) > 0);
        }
        rusage usage{};
        getrusage(RUSAGE_CHILDREN, &usage);
        for (const timeval& time : {usage.ru_utime, usage.ru_stime})
            totals.cpu_microseconds += time.tv_sec * 1'000'000 + time.tv_usec;
        totals.largest_process_bytes = usage.ru_maxrss * 1024;
        host_scratch_.reset();
        return totals;
    }

    bool has_started_command() const { return has_started_command_; }

private:
    /// kill(-1) would reach the whole host from anywhere else.
    bool is_pid_one() const { return plan_.has_namespaces() && getpid() == 1; }

    template <typename Expected>
    Channel::Received expect() {
        auto received = supervisor_.wait_and_receive();
        if (!received || !std::holds_alternative<Expected>(received->message))
            fail("the supervisor broke off the set-up");
        return std::move(*received);
    }

    Offer set_up_namespaces() {
        Root root(plan_);
        expect<Proceed>();  // ids are mapped
        if (plan_.identity.is_stand_in) become_stand_in(plan_.identity);
        // The channel's end is what ends init. This only cuts a long copy short.
        prctl(PR_SET_PDEATHSIG, SIGKILL);

        Offer offer;
        root.build(offer, [this] { return expect<Proceed>().descriptors; });
        for (const Listener& listener : plan_.listeners)
            offer.emplace_back(Role::listener, open_listener(listener, plan_, root.descriptor()));
        root.enter();
        for (const char* table : {"/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"}) {
            if (Fd file = open_at(AT_FDCWD, table, O_RDONLY))
                offer.emplace_back(Role::ipc_table, std::move(file));
        }
        return offer;
    }

    Offer set_up_shared_host() {
        check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
        const std::string children = "/proc/thread-self/children";
        check(access(children.c_str(), R_OK), "track processes through", children);
        host_scratch_.emplace(*plan_.host_scratch).furnish(plan_);
        expect<Proceed>();  // the OOM score is set
        return {};
    }

    void obey(const Channel::Received& received) {
        if (const auto* spawn = std::get_if<Spawn>(&received.message)) {
            command_ = spawn_command(plan_, *filters_, supervisor_, *spawn, received.descriptors);
            has_started_command_ = true;
            ends_with_command_ = spawn->ends_sandbox;
        } else if (const auto* signal = std::get_if<Signal>(&received.message)) {
            if (signal->audience == Audience::everyone) {
                is_paused_ = signal->number == SIGSTOP;
                signal_everyone(signal->number);
            } else if (command_) {
                const bool to_group = signal->audience == Audience::group && getpgid(*command_) == *command_;
                kill(to_group ? -*command_ : *command_, signal->number);
            }
        }
    }

    void signal_everyone(int number) const {
        if (is_pid_one()) {
            kill(-1, number);
            return;
        }
        for (const ProcessEntry& process : descendants_of(getpid())) kill(process.pid, number);
    }

    void reap() {
        int status = 0;
        // Bounded, so that a stream of dying orphans cannot keep us from the supervisor's orders.
        for (int round = 0; round < 256; ++round) {
            const pid_t child = waitpid(-1, &status, __WALL | WNOHANG | WUNTRACED);
            if (child <= 0) return;
            if (child != command_ || (WIFSTOPPED(status) && is_paused_)) continue;
            supervisor_.send(Waited{status});
            if (!WIFSTOPPED(status)) command_.reset();
        }
        kill(getpid(), SIGCHLD);
    }

    Plan plan_;
    std::optional<Filters> filters_;
    Channel& supervisor_;
    Fd socket_requests_;
    std::optional<HostScratch> host_scratch_;
    std::optional<pid_t> command_;
    bool has_started_command_ = false;
    bool ends_with_command_ = false;
    bool is_paused_ = false;
};

}  // namespace

void run_init(Fd supervisor, bool has_namespaces) {
    Channel channel(std::move(supervisor), largest_request);
    Init init(channel);
    try {
        prepare(channel.descriptor(), has_namespaces);
        init.receive_plan();
        init.set_up();
        init.serve();
    } catch (const SystemError& error) {
        if (!init.has_started_command()) channel.send(SetupFailed{error.step, error.code, error.path});
    } catch (const std::exception& error) {
        if (!init.has_started_command()) channel.send(SetupFailed{error.what()});
    }
    channel.send(init.kill_everything());
    _exit(EXIT_SUCCESS);  // no destructor of the launcher's may run here
}

}  // namespace agentbox
