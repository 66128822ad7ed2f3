#include "packages/file_copies.hpp"

#include <sys/statvfs.h>

#include <array>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "workspace/content.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox::packages {
namespace {

constexpr uint64_t block_size = 4096;
// The folders above the cache are closed to others. A root caller's sandbox may read it as another user.
constexpr mode_t folder_mode = 0755;
constexpr mode_t file_mode = 0644;

void spend(int folder, uint64_t bytes, uint64_t& bytes_left) {
    if (bytes > bytes_left) throw SystemError("copy the project's packages", EFBIG);
    require_room(folder, bytes);
    bytes_left -= bytes;
}

void link_file(int from, const std::string& name, const struct stat& status, int to, uint64_t& bytes_left) {
    // The sandbox can act as only one owner, so another's file must become ours.
    const bool is_ours = status.st_uid == geteuid();
    if (is_ours && (linkat(from, name.c_str(), to, name.c_str(), 0) == 0 || errno == EEXIST)) return;
    if (faccessat(to, name.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0) return;
    const Fd source = Tree(from).open_file(name);
    if (!source) return;
    spend(to, status.st_size + block_size, bytes_left);
    copy_file(source.get(), to, name);
}

uint64_t remove(int folder, const std::string& name) {
    const Entry entry = Tree(folder).inspect(name);
    if (!entry.exists()) return 0;
    // A file with several names may be the user's, which was never counted.
    const uint64_t freed = entry.is_file() && entry.link_count == 1 ? entry.size + block_size : 0;
    if (!remove_tree(folder, name)) throw SystemError("remove", errno, name);
    return freed;
}

}  // namespace

void require_room(int folder, uint64_t bytes) {
    constexpr uint64_t most_kept_free = uint64_t{1} << 30;
    constexpr uint64_t share_kept_free = 10;
    struct statvfs disk {};
    check(fstatvfs(folder, &disk), "measure the disk");
    if (disk.f_blocks == 0) return;  // it has no limit
    const uint64_t kept_free = std::min(most_kept_free, disk.f_blocks * disk.f_frsize / share_kept_free);
    if (bytes + kept_free > disk.f_bavail * disk.f_frsize)
        throw SystemError("find room for a cache on the state folder's disk", ENOSPC);
}

Fd make_folder(int parent, const std::string& name) {
    const bool is_new = mkdirat(parent, name.c_str(), folder_mode) == 0;
    if (!is_new && errno != EEXIST) throw SystemError("create", errno, name);
    Fd folder = open_without_symlinks(parent, name, O_RDONLY | O_DIRECTORY);
    check(folder.get(), "open", name);
    if (is_new) check(fchmod(folder.get(), folder_mode), "set the mode of", name);
    return folder;
}

void copy_file(int source, int folder, const std::string& name) {
    struct stat status {};
    check(fstat(source, &status), "look at", name);
    // Another run may show this folder, and must not find half a file.
    constexpr size_t length = 12;
    const std::string spare = ".agentbox-" + random_name(length);
    const Fd copy = open_at(folder, spare, O_WRONLY | O_CREAT | O_EXCL, file_mode);
    const std::array times{status.st_atim, status.st_mtim};
    if (copy && Content{source, 0, static_cast<uint64_t>(status.st_size)}.copy_to(copy.get(), 0) &&
        fchmod(copy.get(), (status.st_mode & S_IXUSR) != 0 ? folder_mode : file_mode) == 0 &&
        futimens(copy.get(), times.data()) == 0 && renameat(folder, spare.c_str(), folder, name.c_str()) == 0)
        return;
    const int cause = errno;
    unlinkat(folder, spare.c_str(), 0);
    throw SystemError("write", cause, name);
}

void link_tree(int from, const std::string& name, int to, uint64_t& bytes_left) {
    struct stat status {};
    if (fstatat(from, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) return;
    if (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode))
        return link_file(from, name, status, to, bytes_left);
    const Fd source = open_without_symlinks(from, name, O_RDONLY | O_DIRECTORY);
    if (!source) return;
    if (faccessat(to, name.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) < 0) spend(to, block_size, bytes_left);
    const Fd folder = make_folder(to, name);
    for (const DirEntry& entry : list_directory(source.get()))
        link_tree(source.get(), entry.name, folder.get(), bytes_left);
}

uint64_t size_of(const Tree& tree, const std::string& path) {
    // A command can make sparse files whose sizes would overflow the sum.
    constexpr uint64_t largest = uint64_t{1} << 60;
    uint64_t size = 0;
    for (const std::string& name : tree.list(path).value_or(std::vector<std::string>())) {
        const std::string below = relative::join(path, name);
        if (is_too_deep(below)) continue;
        const Entry entry = tree.inspect(below);
        size = std::min(size + block_size + (entry.is_folder() ? size_of(tree, below) : entry.size), largest);
    }
    return size;
}

uint64_t apply_layer(const Tree& upper, const std::string& path, int folder) {
    uint64_t freed = 0;
    for (const std::string& name : upper.list(path).value_or(std::vector<std::string>())) {
        const std::string below = relative::join(path, name);
        if (is_too_deep(below)) continue;
        const Entry entry = upper.inspect(below);
        const bool is_merged = entry.is_folder() && Tree(folder).inspect(name).is_folder() &&
                               upper.attribute(below, "user.overlay.opaque") != "y";
        freed += is_merged ? block_size : remove(folder, name);
        // Anything else marks a deletion, or is of no use in a cache.
        if (entry.is_folder()) {
            freed += apply_layer(upper, below, make_folder(folder, name).get());
        } else if (entry.is_file()) {
            copy_file(check(upper.open_file(below).get(), "read", below), folder, name);
        } else if (entry.is_symlink()) {
            check(symlinkat(entry.target.c_str(), folder, name.c_str()), "create", below);
        }
    }
    return freed;
}

}  // namespace agentbox::packages
