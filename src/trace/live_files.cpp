#include "trace/live_files.hpp"

namespace agentbox {

LiveFiles::LiveFiles(pid_t thread) : root_(open_at(AT_FDCWD, fmt::format("/proc/{}/root", thread), O_PATH)) {}

Fd LiveFiles::find(const Path& path) const {
    if (!root_ || --questions_left_ <= 0 || path.str().starts_with("/proc/")) {
        errno = EACCES;
        return {};
    }
    return open_without_symlinks(root_.get(), "." + path.str(), O_PATH | O_NOFOLLOW);
}

FileInfo LiveFiles::info(const Path& path) const {
    const Fd file = find(path);
    struct stat status {};
    if (!file || fstat(file.get(), &status) < 0) return {.is_denied = errno == EACCES};
    return {kind_of_mode(status.st_mode), {status.st_uid, status.st_gid}, status.st_mode & ALLPERMS};
}

std::string LiveFiles::link_target(const Path& path) const {
    return read_link(find(path).get(), "").value_or("");
}

std::optional<std::string> LiveFiles::read_start(const Path& path) const {
    const Fd found = find(path);
    struct stat status {};
    if (!found || fstat(found.get(), &status) < 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    // Non-blocking, because the sandbox could hold a lease on it.
    const Fd file = open_at(AT_FDCWD, descriptor_path(found.get()), O_RDONLY | O_NONBLOCK);
    std::string start(size_t{4} << 10, '\0');
    const ssize_t size = pread(file.get(), start.data(), start.size(), 0);
    if (size < 0) return std::nullopt;
    start.resize(size);
    return start;
}

}  // namespace agentbox
