#include "broker/folder_rebuild.hpp"

#include <linux/limits.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>

#include "core/base/error.hpp"
#include "core/seccomp/guard.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view step_name = "rebuild a folder";

std::string last_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

Fd open_folder(int parent, const std::string& path, int flags = O_RDONLY) {
    return Fd(check(open_without_symlinks(parent, path, flags | O_DIRECTORY).release(), step_name));
}

long move_entry(int from, int to, const std::string& name) {
    return rename_unasked(from, name, to, name, RENAME_NOREPLACE);
}

void set_times(int folder, const struct stat& status) {
    futimens(folder, std::array{status.st_atim, status.st_mtim}.data());
}

void copy_attributes(int from, int to) {
    for (const char* inherited : {"system.posix_acl_access", "system.posix_acl_default"})
        fremovexattr(to, inherited);
    std::string names(check(flistxattr(from, nullptr, 0), step_name), '\0');
    if (names.empty()) return;
    names.resize(check(flistxattr(from, names.data(), names.size()), step_name));
    std::string value(XATTR_SIZE_MAX, '\0');
    for (const std::string_view each : split(names, '\0')) {
        if (each.starts_with("security.")) continue;  // the security module labels a new folder itself
        const std::string name(each);
        const size_t size = check(fgetxattr(from, name.c_str(), value.data(), value.size()), step_name);
        check(fsetxattr(to, name.c_str(), value.data(), size, 0), step_name);
    }
}

}  // namespace

long rename_unasked(int from, const std::string& name, int to, const std::string& new_name, unsigned flags) {
    return syscall(SYS_renameat2, from, name.c_str(), to, new_name.c_str(), flags, unasked_call);
}

std::string staged_name() {
    return ".agentbox-" + random_name(12);
}

uint64_t mount_id_of(int file) {
    struct statx status {};
    check(statx(file, "", AT_EMPTY_PATH, STATX_MNT_ID, &status), step_name);
    return status.stx_mnt_id;
}

void FolderRebuild::step() {
    const bool is_copying = !unvisited_.empty();
    std::vector<std::string>& paths = is_copying ? unvisited_ : merged_;
    const std::string path = std::move(paths.back());
    paths.pop_back();
    try {
        if (is_copying) return copy_up(path);
        replace(path);
    } catch (const SystemError& error) {
        if (error.code != ENOENT) throw;  // the command's other processes go on meanwhile
    }
}

Fd FolderRebuild::open_parent_of(const std::string& path) const {
    const size_t slash = path.rfind('/');
    return open_folder(parent_.get(), slash == std::string::npos ? "." : path.substr(0, slash), O_PATH);
}

void FolderRebuild::copy_up(const std::string& path) {
    const Fd parent = open_parent_of(path);
    const Fd entry = open_at(parent.get(), last_name(path), O_PATH | O_NOFOLLOW);
    struct stat status {};
    check(entry ? fstat(entry.get(), &status) : -1, step_name);
    // A mount, such as a mask, cannot move to another folder.
    if (mount_id_of(entry.get()) != mount_id_of(parent_.get())) throw SystemError(step_name, EBUSY);
    // Any change copies up, even one to the same value.
    const std::array same_times{status.st_atim, timespec{.tv_nsec = UTIME_OMIT}};
    check(utimensat(entry.get(), "", same_times.data(), AT_EMPTY_PATH), step_name);
    if (!S_ISDIR(status.st_mode)) return;

    check(fstat(entry.get(), &status), step_name);
    // Only a merged folder has one link, and only it can hold anything of the lower layer.
    const bool is_merged = status.st_nlink == 1;
    const bool moves = is_merged || path.find('/') != std::string::npos;
    if (moves && (status.st_mode & S_IRWXU) != S_IRWXU) {
        check(chmod(descriptor_path(entry.get()).c_str(), status.st_mode | S_IRWXU), step_name);
        unlocked_.emplace_back(path, status.st_mode);
    }
    if (!is_merged) return;
    merged_.push_back(path);
    for (const DirEntry& child : list_directory(open_folder(entry.get(), ".", O_RDONLY | O_NOATIME).get()))
        unvisited_.push_back(path + '/' + child.name);
}

void FolderRebuild::replace(const std::string& path) const {
    const Fd parent = open_folder(open_parent_of(path).get(), ".");
    const std::string name = last_name(path);
    const Fd old = open_folder(parent.get(), name);
    struct stat status {};
    struct stat parents_status {};
    check(fstat(old.get(), &status), step_name);
    check(fstat(parent.get(), &parents_status), step_name);

    const std::string staged = staged_name();
    check(mkdirat(parent.get(), staged.c_str(), S_IRWXU), step_name);
    Fd fresh;
    try {
        fresh = open_folder(parent.get(), staged);
        copy_attributes(old.get(), fresh.get());
        check(fchmod(fresh.get(), status.st_mode), step_name);
        for (const DirEntry& entry : list_directory(old.get())) {
            if (move_entry(old.get(), fresh.get(), entry.name) < 0 && errno != ENOENT)
                throw SystemError(step_name, errno);
        }
        set_times(fresh.get(), status);
        check(rename_unasked(parent.get(), staged, parent.get(), name, 0), step_name);
    } catch (const SystemError&) {
        // Each goes back in place of its whiteout, which takes no space.
        for (const DirEntry& entry : list_directory(fresh.get()))
            move_entry(fresh.get(), old.get(), entry.name);
        unlinkat(parent.get(), staged.c_str(), AT_REMOVEDIR);
        set_times(old.get(), status);
        set_times(parent.get(), parents_status);
        throw;
    }
    set_times(parent.get(), parents_status);
}

void FolderRebuild::restore_modes() {
    for (; !unlocked_.empty(); unlocked_.pop_back()) {
        const auto& [path, mode] = unlocked_.back();
        fchmod(open_without_symlinks(parent_.get(), path, O_RDONLY | O_DIRECTORY).get(), mode);
    }
}

}  // namespace agentbox
