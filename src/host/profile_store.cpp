#include "host/profile_store.hpp"

#include <poll.h>

#include <cstring>

#include "core/base/error.hpp"

namespace agentbox {
namespace {

[[noreturn]] void fail_to_read(const std::string& label) {
    fail("cannot read the profile {}: {}; 'agentbox profile list' shows the named ones", label,
         std::strerror(errno));
}

/// A generator that failed must not pass for a profile that asks for nothing.
void wait_for_writer(int pipe, const std::string& label) {
    constexpr int patience_seconds = 5;
    pollfd readable{pipe, POLLIN, 0};
    if (poll(&readable, 1, patience_seconds * 1000) < 0) fail_to_read(label);
    if ((readable.revents & POLLHUP) != 0 && (readable.revents & POLLIN) == 0)
        fail("the profile {} is a pipe that ended empty; check the program that writes it", label);
    if ((readable.revents & POLLIN) == 0)
        fail("the profile {} is a pipe that gave nothing in {}s; save it as a file", label, patience_seconds);
    if (fcntl(pipe, F_SETFL, O_RDONLY) < 0) fail_to_read(label);
}

/// A file, or a pipe as from `-p <(...)`. Merely opening a device can block or have effects.
Fd open_profile(const std::string& path, const std::string& label) {
    struct stat status {};
    if (stat(path.c_str(), &status) < 0) fail_to_read(label);
    const bool is_pipe = S_ISFIFO(status.st_mode);
    if (!S_ISREG(status.st_mode) && !is_pipe && path != "/dev/null") {
        fail("the profile {} is a {}; name a TOML file", label,
             S_ISDIR(status.st_mode)    ? "folder"
             : S_ISSOCK(status.st_mode) ? "socket"
                                        : "device");
    }
    Fd file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (!file) fail_to_read(label);
    if (is_pipe) wait_for_writer(file.get(), label);
    return file;
}

}  // namespace

std::map<std::string, std::string> DiskProfiles::installed() const {
    constexpr std::string_view suffix = ".toml";
    std::map<std::string, std::string> profiles;
    for (const Path& folder : {host_.own.config / "profiles", Path("/etc/agentbox/profiles")}) {
        for (const DirEntry& entry : host_.files->list(folder)) {
            if (!entry.name.ends_with(suffix) || entry.name.starts_with('.')) continue;
            profiles.emplace(entry.name.substr(0, entry.name.size() - suffix.size()),
                             (folder / entry.name).str());
        }
    }
    return profiles;
}

std::string DiskProfiles::read(const std::string& path) const {
    const Fd file = open_profile(path.starts_with("~/") ? host_.expand(path, {}).str() : path, path);
    auto text = read_all(file.get(), largest_profile_bytes);
    if (text) return std::move(*text);
    if (errno == EFBIG)
        fail("the profile {} is larger than the limit of {}", path, to_text(Bytes{largest_profile_bytes}));
    fail_to_read(path);
}

}  // namespace agentbox
