// Preloaded into programs under gVisor. An overlay refuses to rename a folder of the host's, and a guest's
// calls never reach the init that mends this elsewhere. So the folder's entries are moved instead, by the
// program itself and with its own rights. It is a convenience, and no part of any wall.

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>

namespace {

constexpr unsigned exchange = 2;  // RENAME_EXCHANGE

int move(int from_folder, const char* from, int to_folder, const char* to, unsigned flags);

/// Returns an errno, or zero.
int move_entries(int from_folder, const char* from, int to_folder, const char* to) {
    constexpr int as_folder = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    const int target = openat(to_folder, to, as_folder);
    DIR* source = target < 0 ? nullptr : fdopendir(openat(from_folder, from, as_folder));
    int error = source == nullptr ? errno : 0;
    while (const dirent* entry = error == 0 && source != nullptr ? readdir(source) : nullptr) {
        const char* name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            move(dirfd(source), name, target, name, 0) < 0)
            error = errno;
    }
    if (source != nullptr) closedir(source);
    if (target >= 0) close(target);
    return error;
}

int move(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
    const auto rename_plainly = [&](const char* name) {
        return static_cast<int>(syscall(SYS_renameat2, from_folder, name, to_folder, to, flags));
    };
    const int result = rename_plainly(from);
    if (result == 0 || errno != EXDEV || (flags & exchange) != 0) return result;

    // A new folder beside it can be renamed, unless the two places do lie on different filesystems.
    constexpr char suffix[] = ".agentbox-move";
    char beside[PATH_MAX];
    size_t length = strlen(from);
    while (length > 1 && from[length - 1] == '/') --length;
    struct stat status {};  // by the bare call, since glibc has had fstatat as a symbol only from 2.33 on
    if (length + sizeof suffix > sizeof beside ||
        syscall(SYS_newfstatat, from_folder, from, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISDIR(status.st_mode)) {
        errno = EXDEV;
        return -1;
    }
    memcpy(beside, from, length);
    memcpy(beside + length, suffix, sizeof suffix);
    if (mkdirat(from_folder, beside, S_IRWXU) < 0 || rename_plainly(beside) < 0) {
        const int error = errno == ENOTEMPTY ? ENOTEMPTY : EXDEV;
        unlinkat(from_folder, beside, AT_REMOVEDIR);
        errno = error;
        return -1;
    }

    const mode_t mode = status.st_mode & ALLPERMS;
    fchmodat(from_folder, from, mode | S_IRWXU, 0);
    int error = move_entries(from_folder, from, to_folder, to);
    if (error == 0 && unlinkat(from_folder, from, AT_REMOVEDIR) < 0) error = errno;
    if (error != 0) {
        move_entries(to_folder, to, from_folder, from);
        unlinkat(to_folder, to, AT_REMOVEDIR);
        fchmodat(from_folder, from, mode, 0);
        errno = error;
        return -1;
    }
    const timespec times[] = {status.st_atim, status.st_mtim};
    utimensat(to_folder, to, times, 0);
    return fchmodat(to_folder, to, mode, 0);
}

}  // namespace

extern "C" {
int with_flags(int from_folder, const char* from, int to_folder, const char* to,
               unsigned flags) asm("renameat2");
int in_folders(int from_folder, const char* from, int to_folder, const char* to) asm("renameat");
int by_paths(const char* from, const char* to) asm("rename");
}

int with_flags(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
    return move(from_folder, from, to_folder, to, flags);
}

int in_folders(int from_folder, const char* from, int to_folder, const char* to) {
    return move(from_folder, from, to_folder, to, 0);
}

int by_paths(const char* from, const char* to) {
    return move(AT_FDCWD, from, AT_FDCWD, to, 0);
}
