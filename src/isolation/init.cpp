// Init raises the walls, starts the command, reaps orphans, and kills what is left when the supervisor
// hangs up or dies. It is born with every signal blocked. Where there is a guest, it is the bridge to that.

#include "isolation/init.hpp"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstring>

#include "isolation/guest/bridge.hpp"
#include "isolation/guest/monitor_root.hpp"
#include "isolation/host_scratch.hpp"
#include "isolation/ids.hpp"
#include "isolation/jobs.hpp"
#include "isolation/mount_calls.hpp"
#include "isolation/network.hpp"
#include "isolation/root.hpp"
#include "sys/error.hpp"

namespace agentbox {
namespace {

using namespace protocol;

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
    check(unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP), "create the namespaces");
    enter_new_network();
    const std::string_view host_name = "agentbox";
    check(sethostname(host_name.data(), host_name.size()), "set the host name");
    make_mounts_private();
}

void offer_ipc_tables(Offer& offer) {
    for (const char* table : {"/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"}) {
        if (Fd file = open_at(AT_FDCWD, table, O_RDONLY))
            offer.emplace_back(Role::ipc_table, std::move(file));
    }
}

class Init {
public:
    explicit Init(Channel& supervisor) : supervisor_(supervisor) {}

    void receive_plan() {
        Channel::Received received = expect<Build>();
        plan_ = std::move(std::get<Build>(received.message).plan);
        std::vector<Fd>& descriptors = received.descriptors;
        if (plan_.has_guest() && !descriptors.empty()) {
            guest_usage_ = std::move(descriptors.back());
            descriptors.pop_back();
        }
        if (!descriptors.empty()) socket_requests_ = std::move(descriptors.front());
    }

    void set_up() {
        if (sets_own_oom_score(plan_)) {
            oom_score_ = open_at(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY);
            try_write_all(oom_score_.get(), "1000");
        }
        filters_ = Filters::of_commands(plan_);
        request_security_label(plan_.security);
        callers_mask_ = umask(0);
        Offer offer = plan_.has_namespaces() ? set_up_namespaces() : set_up_shared_host();
        if (plan_.has_guest()) {
            bridge_.emplace(plan_, supervisor_, std::move(offer), std::move(socket_requests_),
                            std::move(guest_usage_));
            return;
        }

        Ready ready;
        std::vector<int> descriptors;
        for (const auto& [role, descriptor] : offer) {
            ready.roles.push_back(role);
            descriptors.push_back(descriptor.get());
        }
        if (!supervisor_.send(ready, descriptors)) throw SystemError("reach the supervisor", errno);
    }

    void serve() {
        if (bridge_) return bridge_->serve();
        jobs_.emplace(plan_, *filters_, supervisor_, std::move(socket_requests_), std::move(listener_));
        jobs_->rank_for_oom_killer(std::move(oom_score_));
        jobs_->serve();
    }

    Emptied kill_everything() {
        const Emptied totals = bridge_ ? bridge_->kill_monitor() : kill_all_processes(plan_);
        host_scratch_.reset();
        image_lock_.reset();  // agentbox returns before we exit, and `image rm` may come next
        return totals;
    }

    bool has_started_command() const {
        return (jobs_ && jobs_->has_started_command()) || (bridge_ && bridge_->has_started_command());
    }

private:
    template <typename Expected>
    Channel::Received expect() {
        auto received = supervisor_.wait_and_receive();
        if (!received || !std::holds_alternative<Expected>(received->message))
            fail("the supervisor broke off the set-up");
        return std::move(*received);
    }

    Offer set_up_namespaces() {
        Root root(plan_);
        guest::MonitorRoot monitor_root(plan_);
        expect<Proceed>();  // ids are mapped
        if (plan_.identity.is_stand_in) become_stand_in(plan_.identity);
        // The channel's end is what ends init. This only cuts a long copy short.
        prctl(PR_SET_PDEATHSIG, SIGKILL);

        Offer offer;
        root.build(offer, [this] { return expect<Proceed>().descriptors; });
        image_lock_ = root.take_image_lock();
        const auto move_in = [&] {
            for (const Listener& listener : plan_.listeners)
                offer.emplace_back(Role::listener, open_listener(listener, plan_, root.descriptor()));
            if (plan_.has_guest()) {
                monitor_root.enter(root.descriptor());
            } else {
                root.enter();
                offer_ipc_tables(offer);
            }
            close_up();
        };
        if (plan_.has_guest()) {
            move_in();  // the bridge has walls of its own
        } else {
            listener_ = confine_after(move_in, plan_, *filters_, supervisor_);
        }
        return offer;
    }

    Offer set_up_shared_host() {
        check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
        const std::string children = "/proc/thread-self/children";
        check(access(children.c_str(), R_OK), "track processes through", children);
        host_scratch_.emplace(*plan_.host_scratch).furnish(plan_);
        expect<Proceed>();  // the OOM score is set
        close_up();
        return {};
    }

    void close_up() const {
        umask(callers_mask_);
        check(prctl(PR_SET_DUMPABLE, 0), "close init to inspection");
    }

    Plan plan_;
    mode_t callers_mask_ = 0;
    std::optional<Filters> filters_;
    Channel& supervisor_;
    Fd socket_requests_;
    Fd listener_;
    Fd guest_usage_;
    Fd image_lock_;
    Fd oom_score_;
    std::optional<HostScratch> host_scratch_;
    std::optional<Jobs> jobs_;
    std::optional<guest::Bridge> bridge_;
};

}  // namespace

bool sets_own_oom_score(const Plan& plan) {
    return plan.limits.by_cgroup && !plan.has_guest();
}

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
