#include "host/permissions.hpp"

#include <sys/syscall.h>

#include <thread>

#include "core/base/capabilities.hpp"

namespace agentbox {

bool file_permits(const Path& path, int rights, const std::optional<Owner>& other) {
    const Fd file = open_without_symlinks(AT_FDCWD, path.str(), O_PATH);
    bool permits = false;
    // The kernel is asked, from a thread that gives up its powers. libc's wrappers would change every thread.
    std::thread([&] {
        if (other) {
            syscall(SYS_setgroups, 0, nullptr);
            syscall(SYS_setfsgid, other->gid);
            syscall(SYS_setfsuid, other->uid);
        }
        permits = shed_capabilities() == 0 &&
                  syscall(SYS_faccessat2, file.get(), "", rights, AT_EMPTY_PATH | AT_EACCESS) == 0;
    }).join();
    return permits;
}

}  // namespace agentbox
