#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/fd.hpp"
#include "core/base/path.hpp"

namespace agentbox {

enum class FileKind { missing, file, directory, symlink, socket, other };
FileKind kind_of_mode(mode_t mode);

struct DirEntry {
    std::string name;
    FileKind kind;
    ino_t inode = 0;
};

// Functions that return an Fd, an optional or a bool leave the cause of a failure in errno.

/// Opens close-on-exec, and fails with ELOOP at a symlink in any component. With O_PATH | O_NOFOLLOW
/// the last component may be a symlink, and is opened itself.
Fd open_without_symlinks(int dir, const std::string& path, int flags, mode_t mode = 0);
/// Opens close-on-exec, following symlinks.
Fd open_at(int dir, const std::string& path, int flags, mode_t mode = 0);
/// The name by which calls that take only a path can reach a descriptor's file.
std::string descriptor_path(int descriptor);

constexpr size_t default_read_limit = size_t{16} << 20;
/// Reads to the end; EFBIG past `limit`.
std::optional<std::string> read_all(int descriptor, size_t limit = default_read_limit);
std::optional<std::string> read_file(int dir, const std::string& path, size_t limit = default_read_limit);
std::optional<std::string> read_link(int dir, const std::string& path);
/// The entries of a folder opened for reading, from its start and without "." and "..".
std::vector<DirEntry> list_directory(int dir);

bool try_write_all(int descriptor, std::string_view bytes);
/// Writes to an existing file, such as one under /proc or /sys.
bool try_write_file(int dir, const std::string& path, std::string_view bytes);
struct Pipe {
    Fd read;
    Fd write;
};
Pipe make_pipe();
std::pair<Fd, Fd> make_socket_pair(int type = SOCK_STREAM);
}  // namespace agentbox
