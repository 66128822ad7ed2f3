// The half of an import that runs inside the sandbox. The kernel holds it to what the command may do, so
// plain paths are safe here.

#include <filesystem>

#include "core/base/error.hpp"
#include "workspace/import.hpp"
#include "workspace/records.hpp"

namespace agentbox {
namespace {

namespace fs = std::filesystem;

std::string read_exactly(int stream, size_t size) {
    std::string bytes(size, '\0');
    for (size_t filled = 0; filled < size;) {
        const ssize_t count = retry_on_eintr([&] { return read(stream, &bytes[filled], size - filled); });
        if (count <= 0) fail("the data ended early");
        filled += count;
    }
    return bytes;
}

void pour(int stream, uint64_t size, const Fd& file, const std::string& path) {
    constexpr uint64_t block_size = uint64_t{64} << 10;
    for (uint64_t done = 0; done < size; done += block_size) {
        if (!try_write_all(file.get(), read_exactly(stream, std::min(block_size, size - done))))
            throw SystemError("write", errno, path);
    }
}

void make_folders(const fs::path& folder) {
    std::error_code error;
    if (!folder.empty()) fs::create_directories(folder, error);
    if (error) throw SystemError("create the folder", error.value(), folder.string());
}

bool is_folder(const std::string& path) {
    std::error_code unused;
    return fs::is_directory(path, unused);
}

void make_symlink(const std::string& path, const std::string& target) {
    make_folders(fs::path(path).parent_path());
    if (unlink(path.c_str()) < 0 && errno != ENOENT) throw SystemError("replace", errno, path);
    check(symlink(target.c_str(), path.c_str()), "create the symlink", path);
}

}  // namespace

void fill_file(const std::string& path, int stream, uint64_t size, mode_t mode) {
    if (path.ends_with('/')) throw SystemError("write", EISDIR, path);
    struct statx old {};
    const bool exists = statx(AT_FDCWD, path.c_str(), 0, STATX_BASIC_STATS, &old) == 0;
    if (!exists && errno != ENOENT) throw SystemError("write", errno, path);
    if (exists && S_ISDIR(old.stx_mode)) throw SystemError("write", EISDIR, path);
    if (exists && !S_ISREG(old.stx_mode)) fail("{} is not a regular file", path);
    if (exists) check(access(path.c_str(), W_OK), "write", path);
    const fs::path folder = fs::path(path).parent_path();
    make_folders(folder);

    // A rename would undo a link, and cannot replace a file that was granted by itself.
    const bool in_place =
        read_link(AT_FDCWD, path) || old.stx_nlink > 1 || (old.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
    const std::string staged = folder / fmt::format(".agentbox-{}", random_name(10));
    const Fd file = in_place ? Fd() : open_at(AT_FDCWD, staged, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (!file) {
        if (!in_place && errno != EACCES) throw SystemError("write", errno, path);
        const Fd itself = open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, mode);
        check(itself.get(), "write", path);
        return pour(stream, size, itself, path);
    }
    try {
        if (exists) check(fchmod(file.get(), old.stx_mode & ACCESSPERMS), "set the mode of", path);
        pour(stream, size, file, path);
        check(rename(staged.c_str(), path.c_str()), "write", path);
    } catch (const Error&) {
        unlink(staged.c_str());
        throw;
    }
}

void unpack_import(int stream, const std::string& destination, bool may_go_into) {
    uint64_t length = 0;
    read_exactly(stream, sizeof length).copy(reinterpret_cast<char*>(&length), sizeof length);
    const Changes entries = decode_changes(read_exactly(stream, length));
    if (entries.empty()) return;
    const std::string& source = entries.begin()->first;
    const bool goes_into = may_go_into && (destination.ends_with('/') || is_folder(destination));
    const std::string top = goes_into ? (fs::path(destination) / source).string() : destination;

    std::vector<std::pair<std::string, mode_t>> new_folders;
    for (const auto& [name, entry] : entries) {
        const std::string path = top + name.substr(source.size());
        const Node& node = entry.after;
        if (node.is_file()) fill_file(path, stream, node.size, node.mode);
        if (node.is_symlink()) make_symlink(path, node.target);
        if (!node.is_folder() || is_folder(path)) continue;
        make_folders(path);
        new_folders.emplace_back(path, node.mode);
    }
    // Last, and the deepest first, since a mode may close a folder to us.
    const mode_t mask = umask(0);
    for (auto folder = new_folders.rbegin(); folder != new_folders.rend(); ++folder)
        check(chmod(folder->first.c_str(), folder->second & ~mask), "set the mode of", folder->first);
}

}  // namespace agentbox
