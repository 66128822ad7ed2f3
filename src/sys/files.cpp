#include "sys/files.hpp"

#include <sys/random.h>

#include "core/base/error.hpp"

namespace agentbox {

namespace {

Fd enter_for_removal(int dir, const std::string& name) {
    const Fd folder = open_at(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (!folder) return {};
    chmod(descriptor_path(folder.get()).c_str(), S_IRWXU);
    return open_at(folder.get(), ".", O_RDONLY | O_DIRECTORY);
}

/// Unlinks what it can, and returns the names of the folders, which need emptying first.
std::vector<std::string> unlink_files(int dir) {
    std::vector<std::string> folders;
    for (DirEntry& entry : list_directory(dir)) {
        if (unlinkat(dir, entry.name.c_str(), 0) < 0 && errno == EISDIR)
            folders.push_back(std::move(entry.name));
    }
    return folders;
}

}  // namespace

void print(std::string_view bytes) {
    if (!try_write_all(STDOUT_FILENO, bytes)) throw SystemError("write to stdout", errno);
}

void make_private_directories(const Path& path) {
    if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return;
    if (errno == ENOENT && !path.is_root()) {
        make_private_directories(path.parent());
        if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return;
    }
    throw SystemError("create the folder", errno, path.str());
}

bool remove_tree(int dir, const std::string& name) try {
    if (unlinkat(dir, name.c_str(), 0) == 0 || errno == ENOENT) return true;
    // Holds one descriptor and climbs back by "..", so that depth costs neither stack nor descriptors.
    Fd current = enter_for_removal(dir, name);
    if (!current) return false;
    std::vector<std::vector<std::string>> pending{unlink_files(current.get())};
    while (pending.size() > 1 || !pending.back().empty()) {
        if (pending.back().empty()) {
            pending.pop_back();
            current = open_at(current.get(), "..", O_RDONLY | O_DIRECTORY);
            if (!current || unlinkat(current.get(), pending.back().back().c_str(), AT_REMOVEDIR) < 0)
                return false;
            pending.back().pop_back();
        } else {
            current = enter_for_removal(current.get(), pending.back().back());
            if (!current) return false;
            pending.push_back(unlink_files(current.get()));
        }
    }
    return unlinkat(dir, name.c_str(), AT_REMOVEDIR) == 0;
} catch (const SystemError& error) {
    errno = error.code;
    return false;
}

void set_nonblocking(int descriptor) {
    check(fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK),
          "make a descriptor non-blocking");
}

std::string random_name(size_t length) {
    constexpr std::string_view alphabet = "abcdefghijkmnpqrstuvwxyz23456789";  // 32, so no letter is favoured
    std::string name(length, '\0');
    check(getrandom(name.data(), name.size(), 0), "read random bytes");
    for (char& letter : name) letter = alphabet[static_cast<unsigned char>(letter) % alphabet.size()];
    return name;
}

}  // namespace agentbox
