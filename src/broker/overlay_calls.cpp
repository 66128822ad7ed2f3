#include "broker/overlay_calls.hpp"

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <array>
#include <cstdio>

#include "broker/observed_call.hpp"
#include "core/base/error.hpp"
#include "core/seccomp/guard.hpp"
#include "sys/processes.hpp"

namespace agentbox {
namespace {

constexpr std::string_view step = "find what a call names";

/// One of a call's two names.
struct Side {
    enum Which { source, target };
    Fd parent;
    std::string name;

    Side(const seccomp_notif& call, Which which) {
        const int number = call.data.nr;
        const bool has_folders = number == SYS_renameat || number == SYS_renameat2 || number == SYS_linkat;
        const auto& registers = call.data.args;
        const size_t first = which == source ? 0 : has_folders ? 2 : 1;
        std::string path = read_path(static_cast<pid_t>(call.pid),
                                     has_folders ? static_cast<int>(registers[first]) : AT_FDCWD,
                                     registers[has_folders ? first + 1 : first]);
        path.erase(path.find_last_not_of('/') + 1);
        const size_t name_start = path.rfind('/') + 1;
        name = path.substr(name_start);
        if (name.empty() || name == "." || name == "..") throw SystemError(step, EBUSY);
        parent = Fd(check(open_at(AT_FDCWD, path.substr(0, name_start), O_PATH).release(), step));
    }

    /// All zeros if it is missing.
    struct stat status() const {
        struct stat found {};
        fstatat(parent.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW);
        return found;
    }

    Path path() const { return Path(read_link(AT_FDCWD, descriptor_path(parent.get())).value_or("")) / name; }

    bool shares_mount_with(const Side& other) const {
        return mount_id_of(parent.get()) == mount_id_of(other.parent.get());
    }

    /// The parent, if it is on an overlay and can be written. A path may lead through /proc to a descriptor
    /// of init's, so this is opened anew from the root, as the command could.
    Fd parent_to_change() const {
        Fd folder(check(open_without_symlinks(AT_FDCWD, path().parent().str(), O_PATH).release(), step));
        struct statfs filesystem {};
        check(fstatfs(folder.get(), &filesystem), step);
        if (filesystem.f_type != OVERLAYFS_SUPER_MAGIC) throw SystemError(step, ENOTSUP);
        check(faccessat(folder.get(), ".", W_OK, 0), step);
        return folder;
    }
};

bool is_same_file(const struct stat& one, const struct stat& other) {
    return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

}  // namespace

bool is_rename(int call_number) {
#ifdef SYS_rename
    if (call_number == SYS_rename) return true;
#endif
    return call_number == SYS_renameat || call_number == SYS_renameat2;
}

bool is_link(int call_number) {
#ifdef SYS_link
    if (call_number == SYS_link) return true;
#endif
    return call_number == SYS_linkat;
}

RenameNeeds needs_of_rename(const seccomp_notif& call) try {
    const uint64_t flags = call.data.nr == SYS_renameat2 ? call.data.args[4] : 0;
    const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
    const Side from(call, Side::source);
    const bool moves_folder = S_ISDIR(from.status().st_mode);
    if (!moves_folder && !exchanges) return {};

    // A rename that would move nothing should copy nothing.
    const Side to(call, Side::target);
    const mode_t target = to.status().st_mode;
    if (!from.shares_mount_with(to) || from.path().contains(to.path()) || to.path().contains(from.path()))
        return {};
    if (exchanges ? target == 0 : target != 0 && (!S_ISDIR(target) || (flags & RENAME_NOREPLACE) != 0))
        return {};
    Fd from_parent = from.parent_to_change();
    Fd to_parent = to.parent_to_change();
    if (!exchanges &&
        !list_directory(open_without_symlinks(to_parent.get(), to.name, O_RDONLY | O_DIRECTORY).get())
             .empty())
        return {.verdict = ENOTEMPTY};

    RenameNeeds needs;
    if (moves_folder) needs.rebuilds.emplace_back(std::move(from_parent), from.name);
    if (exchanges && S_ISDIR(target)) needs.rebuilds.emplace_back(std::move(to_parent), to.name);
    return needs;
} catch (const SystemError&) {
    return {};  // the kernel has its own answer
}

/// A lower file's name keeps the lower inode's number when the file is copied up, and a new name gets the
/// upper one's. So the old name gives way to a new link of its own.
CallVerdict prepare_link(const seccomp_notif& call) try {
    const Side from(call, Side::source);
    const Side to(call, Side::target);
    const struct stat original = from.status();
    if (original.st_nlink != 1 || to.status().st_mode != 0 || !from.shares_mount_with(to)) return {};
    const Fd parent = from.parent_to_change();
    const int folder = parent.get();
    struct stat parents {};
    check(fstat(folder, &parents), step);

    const std::string staged = staged_name();
    check(syscall(SYS_linkat, folder, from.name.c_str(), folder, staged.c_str(), 0, unasked_call), step);
    struct stat linked {};
    const bool is_lower =
        fstatat(folder, staged.c_str(), &linked, AT_SYMLINK_NOFOLLOW) == 0 && !is_same_file(original, linked);
    // `git clone` gives up if a link changes a file's number, and copies if it cannot link.
    const bool is_refused = is_lower && read_process_file(static_cast<pid_t>(call.pid), "comm") == "git\n";
    // Renaming over it would do nothing, since the two are one file underneath.
    if (is_lower && !is_refused && unlinkat(folder, from.name.c_str(), 0) == 0) {
        rename_unasked(folder, staged, folder, from.name, RENAME_NOREPLACE);
    } else {
        unlinkat(folder, staged.c_str(), 0);
    }
    utimensat(folder, ".", std::array{parents.st_atim, parents.st_mtim}.data(), 0);
    return is_refused ? EXDEV : CallVerdict();
} catch (const SystemError&) {
    return {};
}

}  // namespace agentbox
