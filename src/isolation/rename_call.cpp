#include "isolation/rename_call.hpp"

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <cstdio>

#include "isolation/observed_call.hpp"
#include "sys/error.hpp"

namespace agentbox {
namespace {

constexpr std::string_view step = "find what is being renamed";

/// One of a rename's two names.
struct Side {
    Fd parent;
    std::string name;

    explicit Side(const ObservedCall& seen) {
        std::string path = seen.path.substr(0, seen.path.find_last_not_of('/') + 1);
        for (const auto& [prefix, place] : {std::pair("/proc/self/", ""), std::pair("/dev/fd/", "fd/")}) {
            if (path.starts_with(prefix))
                path.replace(0, std::string_view(prefix).size(),
                             fmt::format("/proc/{}/{}", seen.thread, place));
        }
        const size_t name_start = path.rfind('/') + 1;
        name = path.substr(name_start);
        if (name.empty() || name == "." || name == "..") throw SystemError(step, EBUSY);
        parent = Fd(check(open_at(AT_FDCWD, path.substr(0, name_start), O_PATH).release(), step));
    }

    /// Zero if it is missing.
    mode_t mode() const {
        struct stat status {};
        return fstatat(parent.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_mode : 0;
    }

    /// A path may lead through /proc to a descriptor of init's. What the root leads to, the command can
    /// reach.
    FolderRebuild rebuild() const {
        const std::string path = read_link(AT_FDCWD, descriptor_path(parent.get())).value_or("");
        Fd reachable(check(open_without_symlinks(AT_FDCWD, path, O_PATH).release(), step));
        struct statfs filesystem {};
        check(fstatfs(reachable.get(), &filesystem), step);
        if (filesystem.f_type != OVERLAYFS_SUPER_MAGIC) throw SystemError(step, ENOTSUP);
        return {std::move(reachable), name};
    }
};

}  // namespace

std::vector<FolderRebuild> rebuilds_for(const seccomp_notif& rename) try {
    const std::vector<ObservedCall> names = read_file_call(rename);
    if (names.size() != 2) return {};
    const uint64_t flags = rename.data.nr == SYS_renameat2 ? rename.data.args[4] : 0;
    const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
    const Side from(names[0]);
    const bool moves_folder = S_ISDIR(from.mode());
    if (!moves_folder && !exchanges) return {};

    // These fail whatever we do.
    const Side to(names[1]);
    const mode_t target = to.mode();
    if (mount_id_of(from.parent.get()) != mount_id_of(to.parent.get())) return {};
    if (exchanges ? target == 0 : target != 0 && (!S_ISDIR(target) || (flags & RENAME_NOREPLACE) != 0))
        return {};

    std::vector<FolderRebuild> rebuilds;
    if (moves_folder) rebuilds.push_back(from.rebuild());
    if (exchanges && S_ISDIR(target)) rebuilds.push_back(to.rebuild());
    return rebuilds;
} catch (const SystemError&) {
    return {};  // the kernel has its own answer
}

}  // namespace agentbox
