// Process 1 of a virtual machine.

#include <linux/securebits.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>

#include "isolation/guest/entry.hpp"
#include "isolation/guest/guest_init.hpp"
#include "isolation/guest/microvm_devices.hpp"
#include "isolation/guest/microvm_root.hpp"
#include "isolation/ids.hpp"
#include "isolation/mount_calls.hpp"
#include "isolation/network.hpp"
#include "sys/error.hpp"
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

/// Brings the start of a file into the page cache, whatever an image has put in its place.
void read_ahead(const char* path) {
    constexpr off_t most_bytes = 4 << 20;
    const Fd file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status {};
    if (!file || fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode)) return;
    const size_t size = std::min(status.st_size, most_bytes);
    void* const mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.get(), 0);
    if (mapped != MAP_FAILED) munmap(mapped, size);
}

/// An emulator translates the kernel's code at its first use. Only our own binary is trusted to run here,
/// since nobody watches the limits yet.
void rehearse_a_process() {
    const pid_t child = fork();
    if (child == 0) {
        const Fd nowhere = open_at(AT_FDCWD, "/dev/null", O_WRONLY);
        dup2(nowhere.get(), STDOUT_FILENO);
        execl("/proc/self/exe", "agentbox", "--version", nullptr);
        _exit(EXIT_FAILURE);
    }
    if (child > 0) waitpid(child, nullptr, 0);
}

class Linux final : public Kernel {
public:
    void enter(Plan& plan) override {
        for (const auto& [name, value] : kernel_settings)
            try_write_file(AT_FDCWD, fmt::format("/proc/sys/{}", name), value);
        const std::string_view host_name = "agentbox";
        check(sethostname(host_name.data(), host_name.size()), "set the host name");
        bring_loopback_up();
        hold_pids(plan.limits);

        const mode_t mask = umask(0);
        host_folder_ = enter_shared_root(plan);
        umask(mask);
        take_ids(plan.identity);
        available_at_start_ = available_memory();
    }

    void warm_up(const std::function<bool()>& /*is_idle*/) override {
        for (const char* path : {"/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6",
                                 "/lib64/libc.so.6", "/etc/ld.so.cache", "/bin/sh"}) {
            read_ahead(path);
        }
        rehearse_a_process();
        flush_files();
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
        become_stand_in(identity);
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

void microvm_main() {
    try {
        start_devices();
        Linux kernel;
        run_init(open_link(), kernel);
    } catch (const std::exception& error) {
        notice(error.what());
    }
    // QEMU leaves at a reboot. The panic that follows init's exit would bury the message above.
    tcdrain(STDERR_FILENO);
    reboot(RB_AUTOBOOT);
    _exit(EXIT_FAILURE);
}

}  // namespace agentbox::guest
