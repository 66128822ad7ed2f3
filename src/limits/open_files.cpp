#include "limits/open_files.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <ctime>

#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Every memfd lies on one internal filesystem.
dev_t memfd_device() {
    static const dev_t device = [] {
        struct stat status {};
        fstat(Fd(memfd_create("", MFD_CLOEXEC)).get(), &status);
        return status.st_dev;
    }();
    return device;
}

template <typename Visit>
void for_each_open_file(const ProcessEntry& process, Visit visit) {
    if (process.threads.empty()) return;
    // The first thread may have ended, and its descriptors with it.
    const std::string top = fmt::format("/proc/{}/", process.threads.back());
    struct stat status {};
    if (const Fd folder = open_at(AT_FDCWD, top + "fd", O_RDONLY | O_DIRECTORY)) {
        for (const DirEntry& entry : list_directory(folder.get())) {
            if (fstatat(folder.get(), entry.name.c_str(), &status, 0) == 0) visit(status);
        }
        return;
    }
    // An undumpable process closes that folder to us, but the owner of its namespace may still borrow.
    const Fd numbers = open_at(AT_FDCWD, top + "fdinfo", O_RDONLY | O_DIRECTORY);
    const Fd handle(syscall(SYS_pidfd_open, process.pid, 0));
    for (const DirEntry& entry : numbers&& handle ? list_directory(numbers.get()) : std::vector<DirEntry>()) {
        const Fd borrowed(syscall(SYS_pidfd_getfd, handle.get(), parse_unsigned(entry.name).value_or(0), 0));
        if (borrowed && fstat(borrowed.get(), &status) == 0) visit(status);
    }
}

}  // namespace

NamelessFiles find_nameless_files(const std::vector<ProcessEntry>& tree,
                                  std::optional<dev_t> scratch_device) {
    NamelessFiles files;
    // While we are here, nobody watches the clock. In CPU time, so that a busy machine does not cut us short.
    const std::clock_t deadline = std::clock() + CLOCKS_PER_SEC / 32;
    for (const ProcessEntry& process : tree) {
        files.is_complete = std::clock() < deadline;
        if (!files.is_complete) break;
        for_each_open_file(process, [&](const struct stat& status) {
            if (!S_ISREG(status.st_mode) || status.st_nlink != 0) return;
            if (status.st_dev == memfd_device())
                files.in_memory[status.st_ino] = status.st_blocks * S_BLKSIZE;
            if (status.st_dev == scratch_device) files.on_disk[status.st_ino] = status.st_blocks * S_BLKSIZE;
        });
    }
    return files;
}

uint64_t total_bytes(const std::map<ino_t, uint64_t>& files) {
    uint64_t total = 0;
    for (const auto& file : files) total += file.second;
    return total;
}

}  // namespace agentbox
