#include "limits/disk_meter.hpp"

#include <sys/vfs.h>

#include "sys/files.hpp"

namespace agentbox {
namespace {

constexpr int deepest_walk = 256;

void add_folder(int parent, const std::string& name, int depth, uint64_t most_inodes, DiskUse& use) {
    Fd folder = open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    struct stat status {};
    const bool is_closed =
        folder ? fstat(folder.get(), &status) == 0 && (status.st_mode & S_IXUSR) == 0 : errno == EACCES;
    if (is_closed) {  // files could hide in it
        const Fd handle = open_at(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
        if (fstat(handle.get(), &status) == 0)
            chmod(descriptor_path(handle.get()).c_str(), status.st_mode | S_IRUSR | S_IXUSR);
        folder = open_at(handle.get(), ".", O_RDONLY | O_DIRECTORY);
    }
    if (!folder) return;
    for (const DirEntry& entry : list_directory(folder.get())) {
        if (++use.inodes >= most_inodes || depth == deepest_walk) use.is_full = true;
        if (use.is_full) return;
        if (fstatat(folder.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) continue;
        const bool is_folder = S_ISDIR(status.st_mode);
        use.bytes += status.st_blocks * S_BLKSIZE / (is_folder ? 1 : std::max<uint64_t>(status.st_nlink, 1));
        if (is_folder) add_folder(folder.get(), entry.name, depth + 1, most_inodes, use);
    }
}

}  // namespace

DiskUse measure_tmpfs(int descriptor) {
    struct statfs filesystem {};
    if (fstatfs(descriptor, &filesystem) < 0) return {};
    return {(filesystem.f_blocks - filesystem.f_bfree) * filesystem.f_bsize,
            filesystem.f_files - filesystem.f_ffree, filesystem.f_bfree == 0 || filesystem.f_ffree == 0};
}

DiskUse measure_folder(const Path& folder, uint64_t most_inodes) {
    DiskUse use;
    add_folder(AT_FDCWD, folder.str(), 0, most_inodes, use);
    return use;
}

}  // namespace agentbox
