// Process 1 of a virtual machine.

#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <termios.h>

#include "backends/guest/guest_init.hpp"
#include "backends/qemu/devices.hpp"
#include "backends/qemu/plan.hpp"
#include "backends/qemu/root.hpp"
#include "core/base/error.hpp"
#include "core/ids.hpp"
#include "core/mount_calls.hpp"
#include "core/network.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

/// A kernel that was built without one of these has no use for it.
constexpr std::pair<const char*, const char*> kernel_settings[] = {
    {"kernel/modules_disabled", "1"},
    {"kernel/dmesg_restrict", "1"},
    {"kernel/kptr_restrict", "2"},
    {"kernel/unprivileged_bpf_disabled", "1"},
    {"user/max_user_namespaces", "0"},
    {"fs/protected_symlinks", "1"},
    {"fs/protected_hardlinks", "1"},
    {"vm/oom_dump_tasks", "0"},
    {"vm/overcommit_memory", "1"},  // as with any other isolation, memory counts when it is used
    {"net/ipv4/ip_unprivileged_port_start", "0"},  // the gate's doors, which the relay opens
};

/// A file of the kernel's, opened while it can still be reached.
class Counters {
public:
    Counters(int folder, const std::string& name) : file_(open_at(folder, name, O_RDONLY)) {
        check(file_.get(), "open, in the guest,", name);
    }

    uint64_t operator[](std::string_view key) const {
        lseek(file_.get(), 0, SEEK_SET);
        return keyed_number(read_all(file_.get()).value_or(""), key).value_or(0);
    }

private:
    Fd file_;
};

class Linux final : public Kernel {
public:
    void enter(Spec& spec, const GuestPlan& plan) override {
        for (const auto& [name, value] : kernel_settings)
            try_write_file(AT_FDCWD, fmt::format("/proc/sys/{}", name), value);
        const std::string_view host_name = "agentbox";
        check(sethostname(host_name.data(), host_name.size()), Step::set_host_name);
        bring_loopback_up();
        hold_pids(spec.limits);

        const mode_t mask = umask(0);
        host_folder_ = enter_shared_root(spec, plan);
        umask(mask);
        take_ids(spec.identity);
        available_at_start_ = available_memory();
    }

    /// The real-time clock gives whole seconds, which would put the host's new files in the guest's future.
    /// A folder that is touched over 9p gets its time from the host.
    void before_command() override {
        struct stat status {};
        if (host_folder_ && utimensat(host_folder_.get(), ".", nullptr, 0) == 0 &&
            fstat(host_folder_.get(), &status) == 0) {
            clock_settime(CLOCK_REALTIME, &status.st_mtim);
        }
    }

    /// Only what was written through a mapping can still be here.
    void flush_files() override { sync(); }

    GuestUsage usage() override {
        return {.memory_bytes = available_at_start_ - std::min(available_memory(), available_at_start_),
                .out_of_memory_kills = events_["oom_kill "],
                .refused_forks = fork_events_ ? (*fork_events_)["max "] : 0,
                .processes = tasks_ ? (*tasks_)[""] : 0};
    }

private:
    /// Unlike RLIMIT_NPROC, a cgroup counts its refusals. A kernel without one keeps the former.
    void hold_pids(LimitPlan& limits) {
        Fd top;
        try {
            top = new_filesystem("cgroup2", {}, attributes_for({.write = true}));
        } catch (const SystemError&) {
            return;
        }
        if (!try_write_file(top.get(), "cgroup.subtree_control", "+pids")) return;
        check(mkdirat(top.get(), "sandbox", S_IRWXU), "create a cgroup in the guest");
        constexpr uint64_t most_pids = uint64_t{4} << 20;
        const uint64_t with_init = std::min(limits.wanted.pids.value_or(most_pids), most_pids - 1) + 1;
        if (!try_write_file(top.get(), "sandbox/cgroup.procs", "0") ||
            !try_write_file(top.get(), "sandbox/pids.max", std::to_string(with_init))) {
            throw SystemError("limit the guest's processes", errno);
        }
        fork_events_.emplace(top.get(), "sandbox/pids.events");
        tasks_.emplace(top.get(), "sandbox/pids.current");
        limits.pids_by_rlimit = false;
    }

    static void take_ids(const Identity& identity) {
        check(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), "keep capabilities");
        switch_to_sandbox_user(identity);
        check(prctl(PR_SET_SECUREBITS, 0), "keep capabilities");
    }

    uint64_t available_memory() const { return memory_["MemAvailable:"] * 1024; }

    Counters memory_{AT_FDCWD, "/proc/meminfo"};
    Counters events_{AT_FDCWD, "/proc/vmstat"};
    uint64_t available_at_start_ = 0;
    std::optional<Counters> fork_events_;
    std::optional<Counters> tasks_;
    Fd host_folder_;
};

}  // namespace

}  // namespace agentbox::guest

void agentbox::microvm::run_init() {
    try {
        guest::start_devices();
        guest::Linux kernel;
        guest::run_init(guest::open_link(), kernel);
    } catch (const std::exception& error) {
        notice(error.what());
    }
    // QEMU leaves at a reboot. The panic that follows init's exit would bury the message above.
    tcdrain(STDERR_FILENO);
    reboot(RB_AUTOBOOT);
    _exit(EXIT_FAILURE);
}
