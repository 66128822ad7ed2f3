#include "broker/removal_calls.hpp"

#include <sys/syscall.h>

#include "broker/observed_call.hpp"
#include "core/base/files.hpp"
#include "sys/processes.hpp"

namespace agentbox {
namespace {

bool is_rmdir([[maybe_unused]] int call_number) {
#ifdef SYS_rmdir
    return call_number == SYS_rmdir;
#else
    return false;
#endif
}

/// `folder` is from read_path. A symlink would be resolved among the host's files, and tell which exist.
Fd open_inside(pid_t thread, const std::string& folder) {
    const std::string entries = fmt::format("/proc/{}/", thread);
    size_t start_length = 0;
    for (const char* start : {"cwd", "fd/"}) {
        if (folder.starts_with(entries + start)) start_length = folder.find('/', (entries + start).size());
    }
    if (start_length == std::string::npos) return {};
    const Fd start = open_at(AT_FDCWD, start_length > 0 ? folder.substr(0, start_length) : entries + "root",
                             O_PATH | O_DIRECTORY);
    return open_without_symlinks(start.get(), "." + folder.substr(start_length), O_PATH | O_DIRECTORY);
}

bool is_same_folder(const Fd& one, const Fd& other) {
    struct stat first {};
    struct stat second {};
    return fstat(one.get(), &first) == 0 && fstat(other.get(), &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

bool is_removal(int call_number) {
#ifdef SYS_unlink
    if (call_number == SYS_unlink) return true;
#endif
    return call_number == SYS_unlinkat || is_rmdir(call_number);
}

CallVerdict Removals::carry_out(const seccomp_notif& call) const {
    const auto thread = static_cast<pid_t>(call.pid);
    const auto& registers = call.data.args;
    const bool has_folder = call.data.nr == SYS_unlinkat;
    const bool wants_folder = has_folder ? (registers[2] & AT_REMOVEDIR) != 0 : is_rmdir(call.data.nr);
    std::string named = has_folder ? read_path(thread, static_cast<int>(registers[0]), registers[1])
                                   : read_path(thread, AT_FDCWD, registers[0]);
    named.erase(named.find_last_not_of('/') + 1);
    const size_t name_start = named.rfind('/') + 1;
    const std::string name = named.substr(name_start);

    for (const Path& path : removable_) {
        if (path.name() != name) continue;
        const Fd theirs = open_inside(thread, named.substr(0, name_start));
        const Fd ours = open_without_symlinks(AT_FDCWD, path.parent().str(), O_PATH | O_DIRECTORY);
        // Their handle also tells whether the folder is read-only inside.
        if (!is_same_folder(ours, theirs) || faccessat(theirs.get(), ".", W_OK, 0) < 0) continue;
        // Where `mv` cannot rename, it copies and removes, and its copy has no secrets.
        if (read_process_file(thread, "comm") == "mv\n") break;
        if (unlinkat(ours.get(), name.c_str(), wants_folder ? AT_REMOVEDIR : 0) < 0) return errno;
        removed_.insert(path);
        return 0;
    }
    return {};
}

}  // namespace agentbox
