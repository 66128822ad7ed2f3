// What init does first when gVisor is its kernel.

#include <sched.h>
#include <sys/sysinfo.h>

#include "isolation/guest/entry.hpp"
#include "isolation/guest/guest_init.hpp"
#include "isolation/guest/user_namespace.hpp"
#include "sys/error.hpp"

namespace agentbox::guest {
namespace {

class Gvisor final : public Kernel {
public:
    void enter(Plan& plan) override {
        most_tasks_ = plan.limits.wanted.pids;
        // It is a filesystem in memory, from which whatever the command wrote there could be executed.
        constexpr uid_t nobody = 65534;
        check(chown("/dev", nobody, nobody), "protect", "/dev");
        check(chmod("/dev", 0755), "protect", "/dev");
        // runsc sees the sandbox's user as root, and so do we. This gives the files their owner back.
        enter_user_namespace(plan.identity.inside);
    }

    /// The host measures our memory itself.
    GuestUsage usage() override {
        struct sysinfo system {};
        if (most_tasks_ && sysinfo(&system) == 0 && system.procs > *most_tasks_) usage_.refused_forks = 1;
        return usage_;
    }

private:
    Limit<uint64_t> most_tasks_;
    GuestUsage usage_;
};

}  // namespace

void gvisor_main() {
    Fd link(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    dup2(STDERR_FILENO, STDIN_FILENO);
    Gvisor kernel;
    run_init(std::move(link), kernel);
}

}  // namespace agentbox::guest
