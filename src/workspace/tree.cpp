#include "workspace/tree.hpp"

#include <sys/xattr.h>

#include "core/base/error.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// Lets the owner read a file or enter a folder for a moment. The mode is put back, because it is part
/// of the change and may be read again through a hard link.
class OwnerAccess {
public:
    explicit OwnerAccess(int descriptor) : path_(descriptor_path(descriptor)) {
        struct stat status {};
        if (fstat(descriptor, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))) return;
        const mode_t mode = status.st_mode & ALLPERMS;
        const mode_t opened = mode | S_IRUSR | (S_ISDIR(status.st_mode) ? S_IXUSR : 0);
        if (opened != mode && chmod(path_.c_str(), opened) == 0) original_ = mode;
    }
    OwnerAccess(const OwnerAccess&) = delete;
    ~OwnerAccess() {
        const int saved = errno;
        if (original_) chmod(path_.c_str(), *original_);
        errno = saved;
    }

private:
    std::string path_;
    std::optional<mode_t> original_;
};

NodeKind node_kind(mode_t mode) {
    switch (mode & S_IFMT) {
        case S_IFREG: return NodeKind::file;
        case S_IFDIR: return NodeKind::directory;
        case S_IFLNK: return NodeKind::symlink;
        case S_IFIFO: return NodeKind::fifo;
        case S_IFSOCK: return NodeKind::socket;
        case S_IFCHR: return NodeKind::character_device;
        default: return NodeKind::block_device;
    }
}

}  // namespace

FileTime file_time(const timespec& time) {
    constexpr time_t farthest = 9'000'000'000;  // a command can set times that overflow 64-bit nanoseconds
    return FileTime(std::chrono::seconds(std::clamp(time.tv_sec, -farthest, farthest)) +
                    std::chrono::nanoseconds(time.tv_nsec));
}

bool is_too_deep(std::string_view path) {
    constexpr ptrdiff_t most_folders = 128;
    constexpr size_t longest = 3072;
    return path.size() > longest || std::count(path.begin(), path.end(), '/') >= most_folders;
}

Tree Tree::with_git_folder(int git_folder) const {
    Tree joined = *this;
    joined.git_folder_ = git_folder;
    return joined;
}

Fd Tree::open(const std::string& path, int flags) const {
    if (git_folder_ >= 0 && relative::contains(".git", path))
        return Tree(git_folder_, modes_).open(relative::below(".git", path), flags);
    Fd opened = open_without_symlinks(top_, path.empty() ? "." : path, flags | O_NOFOLLOW);
    if (!opened && errno == EACCES && modes_ == Modes::override) return open_overriding_modes(path, flags);
    return opened;
}

Fd Tree::open_overriding_modes(const std::string& path, int flags) const {
    Fd current(fcntl(top_, F_DUPFD_CLOEXEC, 0));
    for (const std::string_view name : split(path, '/')) {
        const Fd folder = std::move(current);
        const OwnerAccess access(folder.get());
        current = open_at(folder.get(), std::string(name), O_PATH | O_NOFOLLOW);
        if (!current) return {};
    }
    const OwnerAccess access(current.get());
    // Reopens this very inode. If that is a symlink, the kernel does not go on to its target.
    return open_at(AT_FDCWD, descriptor_path(current.get()), flags);
}

Entry Tree::inspect(const std::string& path) const {
    Entry entry;
    const Fd handle = open(path, O_PATH);
    if (!handle) {
        entry.is_unreachable = errno == EACCES;
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES) return entry;
        throw SystemError("look at", errno, path);
    }
    struct stat status {};
    check(fstat(handle.get(), &status), "look at", path);
    entry.kind = node_kind(status.st_mode);
    entry.mode = entry.is_symlink() ? 0 : status.st_mode & ALLPERMS;
    entry.size = entry.is_file() ? status.st_size : 0;
    entry.device = entry.is_special() ? status.st_rdev : 0;
    entry.modified = file_time(status.st_mtim);
    entry.status_changed = file_time(status.st_ctim);
    entry.owner = {status.st_uid, status.st_gid};
    entry.inode = status.st_ino;
    entry.filesystem = status.st_dev;
    entry.link_count = status.st_nlink;
    if (entry.is_symlink()) {
        std::optional<std::string> target = read_link(handle.get(), "");
        if (!target) throw SystemError("read the symlink", errno, path);
        entry.target = std::move(*target);
    }
    return entry;
}

std::optional<std::vector<std::string>> Tree::list(const std::string& path) const {
    const Fd folder = open(path, O_RDONLY | O_DIRECTORY);
    if (!folder && errno == EACCES) return std::nullopt;
    check(folder.get(), "list the folder", path);
    std::vector<std::string> names;
    for (DirEntry& entry : list_directory(folder.get())) names.push_back(std::move(entry.name));
    std::sort(names.begin(), names.end());
    return names;
}

Fd Tree::open_file(const std::string& path) const {
    // Non-blocking, in case a FIFO has taken the file's place.
    Fd file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status {};
    if (!file || (fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode))) return file;
    errno = EINVAL;
    return {};
}

std::optional<std::string> Tree::attribute(const std::string& path, const char* name) const {
    const Fd handle = open(path, O_PATH);
    check(handle.get(), "look at", path);
    const OwnerAccess access(handle.get());
    std::array<char, 256> value;
    const ssize_t length = getxattr(descriptor_path(handle.get()).c_str(), name, value.data(), value.size());
    if (length >= 0) return std::string(value.data(), length);
    if (errno == ENODATA || errno == ENOTSUP) return std::nullopt;
    throw SystemError("read an attribute of", errno, path);
}

}  // namespace agentbox
