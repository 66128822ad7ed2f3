// What init does first when gVisor is its kernel.

#include <malloc.h>
#include <sys/sysinfo.h>

#include <csignal>
#include <cstdio>

#include "backends/guest/guest_init.hpp"
#include "backends/guest/user_namespace.hpp"
#include "backends/gvisor/gvisor.hpp"
#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

asm(".pushsection .rodata\n"
    "statx_library_start: .incbin \"" STATX_LIBRARY
    "\"\n"
    "statx_library_end: .popsection");
extern "C" [[gnu::visibility("hidden")]] const char statx_library_start[], statx_library_end[];

namespace agentbox {
namespace {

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

class Gvisor final : public guest::Kernel {
public:
    explicit Gvisor(std::vector<std::string> followed_overlays) : overlays_(std::move(followed_overlays)) {}

    void enter(Spec& spec, const GuestPlan& /*plan*/) override {
        most_tasks_ = spec.limits.wanted.pids;
        install_preload();
        for (const char* unwanted : {"/dev/fuse", "/dev/net/tun", "/dev/net"}) {
            if (remove(unwanted) < 0 && errno != ENOENT) throw SystemError("remove", errno, unwanted);
        }
        // It is a filesystem in memory, from which whatever the command wrote there could be executed.
        give_away("/dev");
        // runsc sees the sandbox's user as root, and so do we. This gives the files their owner back.
        guest::enter_user_namespace(spec.identity.inside);
    }

    bool has_terminal_signals() const override { return false; }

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

void run_gvisor_init(std::vector<std::string> followed_overlays) {
    // Each move of the heap's end costs several trips to gVisor's kernel, and a command would wait for two.
    constexpr int heap_step = 1 << 20;
    mallopt(M_TOP_PAD, heap_step);
    mallopt(M_TRIM_THRESHOLD, 4 * heap_step);
    mallopt(M_MMAP_THRESHOLD, heap_step);
    mallopt(M_ARENA_MAX, 1);  // another would cost the relay's thread four calls and fresh pages
    Fd link(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    dup2(STDERR_FILENO, STDIN_FILENO);
    Gvisor kernel(std::move(followed_overlays));
    guest::run_init(std::move(link), kernel);
}

}  // namespace agentbox
