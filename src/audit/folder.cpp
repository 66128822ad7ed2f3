#include "audit/folder.hpp"

#include <sys/file.h>

#include <thread>

#include "core/base/error.hpp"
#include "sys/event_loop.hpp"
#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_with_holder = 5s;
constexpr auto patience_with_queue = 60s;

std::optional<uint64_t> serial_of(std::string_view name) {
    const std::vector<std::string_view> parts = split(name, '.');
    if (parts.size() != 3 || parts[0] != "audit" || parts[2] != "jsonl") return std::nullopt;
    return parse_unsigned(parts[1]);
}

void require_owner(const struct stat& status, const Path& path, uid_t caller) {
    if (status.st_uid != caller) fail("{} belongs to uid {}, not to the caller", path, status.st_uid);
}

void create(const Host& host) {
    struct stat status {};
    Path existing = host.own.state;
    while (stat(existing.c_str(), &status) < 0 && !existing.is_root()) existing = existing.parent();
    const bool is_chosen = host.variable("XDG_STATE_HOME").starts_with('/');
    if (!is_chosen && (host.home.is_root() || !host.home.contains(existing)))
        fail("there is no home folder to keep it in");
    if (status.st_uid != 0) require_owner(status, existing, host.caller.uid);
    make_private_directories(host.own.state);
}

}  // namespace

std::string LogFile::read(uint64_t offset, size_t count) const {
    std::string bytes(count, '\0');
    const auto call = [&] {
        return pread(descriptor.get(), bytes.data(), count, static_cast<off_t>(offset));
    };
    bytes.resize(check(retry_on_eintr(call), "read", name));
    return bytes;
}

std::optional<LogFolder> LogFolder::for_reading(const Host& host) {
    const Path& path = host.own.state;
    Fd folder = open_at(AT_FDCWD, path.str(), O_RDONLY | O_DIRECTORY);
    if (!folder && errno == ENOENT) return std::nullopt;
    if (!folder) throw SystemError("open", errno, path.str());
    return LogFolder(path, std::move(folder));
}

LogFolder LogFolder::for_writing(const Host& host) {
    std::optional<LogFolder> folder = for_reading(host);
    if (!folder) {
        create(host);
        folder = for_reading(host);
    }
    if (!folder) throw SystemError("open", ENOENT, host.own.state.str());
    struct stat status {};
    check(fstat(folder->descriptor(), &status), "inspect", folder->path_.str());
    require_owner(status, folder->path_, host.caller.uid);
    return std::move(*folder);
}

LogFile LogFolder::open(const std::string& name, int flags) const {
    constexpr mode_t private_mode = S_IRUSR | S_IWUSR;
    Fd file = open_at(folder_.get(), name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY,
                      (flags & O_CREAT) != 0 ? private_mode : 0);
    if (!file && errno == ENOENT && (flags & O_CREAT) == 0) return {name};
    if (!file && errno == ELOOP) fail("{} is a symlink", path_of(name));
    if (!file) throw SystemError("open", errno, path_of(name));
    struct stat status {};
    check(fstat(file.get(), &status), "inspect", name);
    if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path_of(name));
    if ((flags & O_CREAT) != 0 && (status.st_mode & ACCESSPERMS) != private_mode)
        fchmod(file.get(), private_mode);
    return {name, std::move(file), static_cast<uint64_t>(status.st_size)};
}

// A file of its own, because the log is renamed, and a sandbox without mounts can open the folder.
Fd LogFolder::lock() const {
    Fd file = open(lock_file, O_RDWR | O_CREAT).descriptor;
    const auto start = Clock::now();
    auto last_progress = start;
    off_t last_size = 0;
    // flock has no timeout.
    for (auto pause = 50us; flock(file.get(), LOCK_EX | LOCK_NB) < 0; pause = std::min(2 * pause, 20'000us)) {
        if (errno != EWOULDBLOCK) throw SystemError("lock", errno, path_of(lock_file));
        const auto now = Clock::now();
        struct stat status {};
        fstatat(folder_.get(), current_file, &status, AT_SYMLINK_NOFOLLOW);
        if (std::exchange(last_size, status.st_size) != status.st_size) last_progress = now;
        if (now - last_progress > patience_with_holder || now - start > patience_with_queue)
            fail("another process, perhaps a stopped one, holds {}", path_of(lock_file));
        std::this_thread::sleep_for(pause);
    }
    return file;
}

std::vector<std::string> LogFolder::rotated_files() const {
    std::vector<std::string> names;
    for (DirEntry& entry : list_directory(folder_.get())) {
        if (serial_of(entry.name)) names.push_back(std::move(entry.name));
    }
    std::sort(names.begin(), names.end(), [](auto& a, auto& b) { return serial_of(a) < serial_of(b); });
    return names;
}

void LogFolder::rotate() const {
    const std::vector<std::string> older = rotated_files();
    const uint64_t serial = older.empty() ? 1 : serial_of(older.back()).value_or(0) + 1;
    check(renameat(folder_.get(), current_file, folder_.get(),
                   fmt::format("audit.{:06}.jsonl", serial).c_str()),
          "rotate", path_of(current_file));
}

}  // namespace agentbox::audit
