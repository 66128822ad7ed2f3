// What init does first when gVisor is its kernel.

#include <malloc.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "isolation/guest/entry.hpp"
#include "isolation/guest/guest_init.hpp"
#include "isolation/guest/user_namespace.hpp"
#include "plan/monitors.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

asm(".pushsection .rodata\n"
    "statx_library_start: .incbin \"" STATX_LIBRARY
    "\"\n"
    "statx_library_end: .popsection");
extern "C" [[gnu::visibility("hidden")]] const char statx_library_start[], statx_library_end[];

namespace agentbox::guest {
namespace {

constexpr const char* files_of_most_programs[] = {"/bin/sh",
                                                  "/usr/local/bin",
                                                  "/etc/ld.so.preload",
                                                  "/etc/ld.so.cache",
                                                  "/lib64/ld-linux-x86-64.so.2",
                                                  "/lib64/libc.so.6",
                                                  "/lib/x86_64-linux-gnu/libc.so.6",
                                                  "/lib/ld-linux-aarch64.so.1",
                                                  "/lib/aarch64-linux-gnu/libc.so.6"};

/// So that the command can neither write there nor change that.
void give_away(const std::string& path) {
    constexpr uid_t nobody = 65534;
    check(chmod(path.c_str(), 0755), "protect", path);
    check(chown(path.c_str(), nobody, nobody), "protect", path);
}

/// See preload/. /etc/ld.so.preload is a symlink to the list.
void install_preload() {
    const Path list(gvisor_preload_list);
    const Path library = list.parent() / ".statx.so";
    const auto create = [](const Path& path, std::string_view content) {
        const Fd file = open_at(AT_FDCWD, path.str(), O_WRONLY | O_CREAT | O_EXCL);
        if (!file || !try_write_all(file.get(), content)) throw SystemError("create", errno, path.str());
        give_away(path.str());
    };
    create(library, {statx_library_start, statx_library_end});
    create(list, library.str());
}

/// Runs this very binary, which ends at once. A fork would leave all our pages to be faulted in again.
void rehearse_start() {
    const auto become_rehearsal = [](void* /*unused*/) {
        return execle("/proc/self/exe", guest_init_path, rehearsal_argument, nullptr, nullptr);
    };
    std::vector<char> stack(size_t{128} << 10);  // being zeroed, it also readies the heap
    const pid_t child =
        clone(become_rehearsal, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr);
    if (child > 0) waitpid(child, nullptr, 0);
}

/// gVisor closes a mount's files on the host a hundred at a time, or as soon as one of them is deleted. Until
/// then the overlay behind it cannot follow the host.
void close_unused_files(const std::string& mount) {
    struct stat before {};
    if (stat(mount.c_str(), &before) < 0) return;
    const std::string name = mount + "/.agentbox-" + random_name(8);
    const Fd file = open_at(AT_FDCWD, name, O_RDONLY | O_CREAT | O_EXCL, S_IRUSR);
    if (!file) return;
    unlink(name.c_str());
    utimensat(AT_FDCWD, mount.c_str(), std::array{before.st_atim, before.st_mtim}.data(), 0);
}

uint64_t count_processes() {
    const Fd folder = open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY);
    const std::vector<DirEntry> entries = list_directory(folder.get());
    return std::count_if(entries.begin(), entries.end(),
                         [](const DirEntry& entry) { return parse_unsigned(entry.name) > 1U; });
}

class Gvisor final : public Kernel {
public:
    explicit Gvisor(std::vector<std::string> followed_overlays) : overlays_(std::move(followed_overlays)) {}

    void enter(Plan& plan) override {
        most_tasks_ = plan.limits.wanted.pids;
        install_preload();
        for (const char* unwanted : {"/dev/fuse", "/dev/net/tun", "/dev/net"}) {
            if (remove(unwanted) < 0 && errno != ENOENT) throw SystemError("remove", errno, unwanted);
        }
        // It is a filesystem in memory, from which whatever the command wrote there could be executed.
        give_away("/dev");
        // runsc sees the sandbox's user as root, and so do we. This gives the files their owner back.
        enter_user_namespace(plan.identity.inside);
    }

    bool has_terminal_signals() const override { return false; }

    /// gVisor keeps the host process behind an address space for the next one, and remembers the system's
    /// files. No program but our own is executed, since nobody watches the limits yet.
    void warm_up(const std::function<bool()>& is_idle) override {
        // That host process needs a thread for each of gVisor's that comes to run it, so once is too few.
        constexpr int rehearsals = 10;
        for (int round = 0; round < rehearsals; ++round) {
            if (!is_idle()) return;
            rehearse_start();
        }
        for (const char* path : files_of_most_programs)
            open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    }

    void flush_files() override {
        for (const std::string& overlay : overlays_) close_unused_files(overlay);
    }

    /// The host measures our memory itself.
    GuestUsage usage() override {
        struct sysinfo system {};
        if (sysinfo(&system) < 0 || system.procs <= peak_tasks_) return usage_;
        peak_tasks_ = system.procs;
        if (most_tasks_ && peak_tasks_ > *most_tasks_) usage_.refused_forks = 1;
        usage_.processes = std::max(usage_.processes, count_processes());
        return usage_;
    }

private:
    std::vector<std::string> overlays_;
    Limit<uint64_t> most_tasks_;
    uint64_t peak_tasks_ = 3;  ///< init's two, and the command
    GuestUsage usage_;
};

}  // namespace

void gvisor_main(std::vector<std::string> followed_overlays) {
    // Each move of the heap's end costs several trips to gVisor's kernel, and a command would wait for two.
    constexpr int heap_step = 1 << 20;
    mallopt(M_TOP_PAD, heap_step);
    mallopt(M_TRIM_THRESHOLD, 4 * heap_step);
    mallopt(M_MMAP_THRESHOLD, heap_step);
    mallopt(M_ARENA_MAX, 1);  // another would cost the relay's thread four calls and fresh pages
    Fd link(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    dup2(STDERR_FILENO, STDIN_FILENO);
    Gvisor kernel(std::move(followed_overlays));
    run_init(std::move(link), kernel);
}

}  // namespace agentbox::guest
