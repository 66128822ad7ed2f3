#include "core/base/files.hpp"

#include <dirent.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <climits>

#include "core/base/absence.hpp"
#include "core/base/error.hpp"
#include "core/base/strings.hpp"

namespace agentbox {
namespace {

/// Some seccomp filters, ours among them, hide openat2 because they cannot see its arguments.
Fd open_by_components(int dir, const std::string& path, int flags, mode_t mode) {
    std::vector<std::string_view> parts = split(path, '/');
    if (parts.empty()) parts.emplace_back(".");
    Fd current = open_at(dir, path.starts_with('/') ? "/" : ".", O_PATH | O_DIRECTORY);
    for (size_t i = 0; current && i < parts.size(); ++i) {
        const bool last = i + 1 == parts.size();
        current = open_at(current.get(), std::string(parts[i]), (last ? flags : O_PATH) | O_NOFOLLOW, mode);
        struct stat status {};
        const bool wanted_as_link = last && (flags & O_NOFOLLOW) != 0;
        if (current && !wanted_as_link && fstat(current.get(), &status) == 0 && S_ISLNK(status.st_mode)) {
            errno = ELOOP;
            return {};
        }
    }
    return current;
}

}  // namespace

FileKind kind_of_mode(mode_t mode) {
    switch (mode & S_IFMT) {
        case S_IFREG: return FileKind::file;
        case S_IFDIR: return FileKind::directory;
        case S_IFLNK: return FileKind::symlink;
        case S_IFSOCK: return FileKind::socket;
        default: return FileKind::other;
    }
}

Fd open_without_symlinks(int dir, const std::string& path, int flags, mode_t mode) {
    open_how how{
        .flags = static_cast<uint64_t>(flags | O_CLOEXEC), .mode = mode, .resolve = RESOLVE_NO_SYMLINKS};
    Fd file(syscall(SYS_openat2, dir, path.c_str(), &how, sizeof how));
    if (!file && errno == ENOSYS) return open_by_components(dir, path, flags, mode);
    return file;
}

Fd open_at(int dir, const std::string& path, int flags, mode_t mode) {
    return Fd(openat(dir, path.c_str(), flags | O_CLOEXEC, mode));
}

std::string descriptor_path(int descriptor) {
    return "/proc/self/fd/" + std::to_string(descriptor);
}

std::optional<std::string> read_all(int descriptor, size_t limit) {
    std::string content;
    std::array<char, 4096> block;
    for (;;) {
        const ssize_t count = retry_on_eintr([&] { return read(descriptor, block.data(), block.size()); });
        if (count < 0) return std::nullopt;
        if (count == 0) return content;
        content.append(block.data(), count);
        if (content.size() > limit) {
            errno = EFBIG;
            return std::nullopt;
        }
    }
}

std::optional<std::string> read_file(int dir, const std::string& path, size_t limit) {
    const Fd file = open_at(dir, path, O_RDONLY | O_NOCTTY);
    return file ? read_all(file.get(), limit) : std::nullopt;
}

std::optional<std::string> read_link(int dir, const std::string& path) {
    std::array<char, PATH_MAX> target;
    const ssize_t length = readlinkat(dir, path.c_str(), target.data(), target.size());
    if (length < 0) return std::nullopt;
    return std::string(target.data(), length);
}

std::vector<DirEntry> list_directory(int dir) {
    std::vector<DirEntry> entries;
    alignas(dirent64) std::array<char, 8192> block;
    constexpr std::string_view step = "list a folder";
    if (dir < 0) return entries;
    check(lseek(dir, 0, SEEK_SET), step);
    for (;;) {
        const ssize_t filled = getdents64(dir, block.data(), block.size());
        if (filled < 0) excuse_absence(step);
        if (filled <= 0) return entries;
        for (ssize_t at = 0; at < filled;) {
            const auto* entry = reinterpret_cast<const dirent64*>(block.data() + at);
            at += entry->d_reclen;
            const std::string_view name = entry->d_name;
            if (name == "." || name == "..") continue;
            struct stat status {};
            status.st_mode = DTTOIF(entry->d_type);
            if (entry->d_type == DT_UNKNOWN && fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                excuse_absence(step);
            entries.push_back({std::string(name), kind_of_mode(status.st_mode), entry->d_ino});
        }
    }
}

bool try_write_all(int descriptor, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = retry_on_eintr([&] { return write(descriptor, bytes.data(), bytes.size()); });
        if (count >= 0) {
            bytes.remove_prefix(count);
        } else if (errno == EAGAIN) {  // a caller may hand us a non-blocking stream
            pollfd writable{descriptor, POLLOUT, 0};
            poll(&writable, 1, -1);
        } else {
            return false;
        }
    }
    return true;
}

bool try_write_file(int dir, const std::string& path, std::string_view bytes) {
    const Fd file = open_at(dir, path, O_WRONLY);
    return file && try_write_all(file.get(), bytes);
}

Pipe make_pipe() {
    std::array<int, 2> ends{};
    check(pipe2(ends.data(), O_CLOEXEC), "create a pipe");
    return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair(int type) {
    std::array<int, 2> ends{};
    check(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "create a socket pair");
    return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace agentbox
