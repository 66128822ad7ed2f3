#include "core/copy_tree.hpp"

#include <sys/sendfile.h>

#include <array>
#include <climits>

#include "core/base/error.hpp"
#include "core/base/files.hpp"

namespace agentbox {
namespace {

constexpr Step step = Step::copy_files;

std::array<timespec, 2> times_of(const struct stat& status) {
    return {status.st_atim, status.st_mtim};
}

void copy_metadata(int to, const struct stat& status, const Path& name) {
    check(fchmod(to, status.st_mode & ACCESSPERMS), step, name.str());
    check(futimens(to, times_of(status).data()), step, name.str());
}

/// Keeps holes, so that a sparse file costs no more than on the host.
void copy_content(int from, int to, off_t size, const Path& name) {
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0 && at < size;) {
        const off_t end = check(lseek(from, at, SEEK_HOLE), step, name.str());
        check(lseek(to, at, SEEK_SET), step, name.str());
        if (check(sendfile(to, from, &at, end - at), step, name.str()) == 0) break;
    }
    check(ftruncate(to, size), step, name.str());
}

void copy_symlink(int from, int to, const std::string& name, const Path& path) {
    struct stat status {};
    const auto target = read_link(from, name);
    if (!target || fstatat(from, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) return;
    check(symlinkat(target->c_str(), to, name.c_str()), step, path.str());
    check(utimensat(to, name.c_str(), times_of(status).data(), AT_SYMLINK_NOFOLLOW), step, path.str());
}

void copy_entry(int from, int to, const std::string& name, const Path& path, const std::set<Path>& masked) {
    const bool is_masked = masked.contains(path);
    const Fd original = open_at(from, name, (is_masked ? O_PATH : O_RDONLY | O_NONBLOCK) | O_NOFOLLOW);
    if (!original && (errno == EACCES || errno == ENOENT)) return;
    struct stat status {};
    check(original ? fstat(original.get(), &status) : -1, step, path.str());

    const bool is_folder = S_ISDIR(status.st_mode);
    if (is_folder) check(mkdirat(to, name.c_str(), S_IRWXU), step, path.str());
    const Fd copy =
        open_at(to, name, is_folder ? O_RDONLY | O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
    check(copy.get(), step, path.str());
    if (is_folder && !is_masked) copy_tree(original.get(), copy.get(), path, masked);
    if (S_ISREG(status.st_mode) && !is_masked) copy_content(original.get(), copy.get(), status.st_size, path);
    copy_metadata(copy.get(), status, path);
}

}  // namespace

void copy_tree(int from, int to, const Path& source, const std::set<Path>& masked) {
    if (source.str().size() > PATH_MAX)
        throw SystemError(step, ENAMETOOLONG, source.str());  // bounds the recursion
    for (const DirEntry& entry : list_directory(from)) {
        const Path path = source / entry.name;
        if (entry.kind == FileKind::symlink) {
            copy_symlink(from, to, entry.name, path);
        } else if (entry.kind == FileKind::file || entry.kind == FileKind::directory ||
                   masked.contains(path)) {
            copy_entry(from, to, entry.name, path, masked);
        }
    }
}

}  // namespace agentbox
