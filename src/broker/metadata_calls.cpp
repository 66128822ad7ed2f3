#include "broker/metadata_calls.hpp"

#include <sys/syscall.h>

#include <array>
#include <climits>
#include <cstring>

#include "sys/text.hpp"

namespace agentbox {
namespace {

enum class Change { mode, owner, times };
constexpr int none = -1;

/// Which argument holds what.
struct Signature {
    int number;
    Change change;
    int descriptor;
    int path;
    int value;
    int flags = none;
    int implied_flags = 0;
};

constexpr Signature signatures[] = {
#ifdef SYS_chmod
    {SYS_chmod, Change::mode, none, 0, 1},
    {SYS_chown, Change::owner, none, 0, 1},
    {SYS_lchown, Change::owner, none, 0, 1, none, AT_SYMLINK_NOFOLLOW},
#endif
    {SYS_fchmod, Change::mode, 0, none, 1},
    {SYS_fchmodat, Change::mode, 0, 1, 2},
    {SYS_fchown, Change::owner, 0, none, 1},
    {SYS_fchownat, Change::owner, 0, 1, 2, 4},
    {SYS_utimensat, Change::times, 0, 1, 2, 3},
};

const Signature* find_signature(int number) {
    for (const Signature& signature : signatures) {
        if (signature.number == number) return &signature;
    }
    return nullptr;
}

/// Opens the file as `thread` would find it. A lie or a race here can only change which file is judged.
Fd open_target(const seccomp_data& call, const Signature& signature, pid_t thread, int memory) {
    const int descriptor =
        signature.descriptor == none ? AT_FDCWD : static_cast<int>(call.args[signature.descriptor]);
    const int flags =
        signature.flags == none ? signature.implied_flags : static_cast<int>(call.args[signature.flags]);
    const std::string own = fmt::format("/proc/{}/", thread);
    Fd base = open_at(AT_FDCWD,
                      descriptor == AT_FDCWD ? own + "cwd" : fmt::format("{}fd/{}", own, descriptor), O_PATH);
    if (signature.path == none || call.args[signature.path] == 0) return base;

    std::array<char, PATH_MAX + 1> text{};
    if (pread(memory, text.data(), PATH_MAX, static_cast<off_t>(call.args[signature.path])) <= 0) return {};
    std::string path = text.data();
    if (path.empty() && (flags & AT_EMPTY_PATH) != 0) return base;
    constexpr std::string_view self = "/proc/self/";  // libc's lchmod goes through it
    if (path.starts_with(self)) path = own + path.substr(self.size());
    return open_at(base.get(), path, O_PATH | ((flags & AT_SYMLINK_NOFOLLOW) != 0 ? O_NOFOLLOW : 0));
}

}  // namespace

bool changes_metadata(int call_number) {
    return find_signature(call_number) != nullptr;
}

int change_metadata(const seccomp_data& call, pid_t thread, int memory, const std::vector<Path>& writable) {
    const Signature& signature = *find_signature(call.nr);
    const Fd file = open_target(call, signature, thread, memory);
    struct stat status {};
    if (!file || fstat(file.get(), &status) < 0) return errno;
    const std::string handle = descriptor_path(file.get());
    const std::string place = read_link(AT_FDCWD, handle).value_or("");
    const bool is_writable = place.starts_with('/') &&
                             any_of(writable, [&](const Path& top) { return top.contains(Path(place)); });
    // A root supervisor has capabilities that the command must not borrow.
    if (!is_writable || status.st_uid != geteuid()) return EPERM;

    const uint64_t value = call.args[signature.value];
    switch (signature.change) {
        case Change::mode: {
            const mode_t allowed = ACCESSPERMS | (S_ISDIR(status.st_mode) ? S_ISVTX | S_ISGID : 0);
            if (S_ISLNK(status.st_mode)) return EOPNOTSUPP;
            return chmod(handle.c_str(), static_cast<mode_t>(value) & allowed) < 0 ? errno : 0;
        }
        case Change::owner: {
            const auto keeps = [](uint64_t wanted, uint32_t current) {
                return static_cast<uint32_t>(wanted) == current ||
                       static_cast<uint32_t>(wanted) == UINT32_MAX;
            };
            return keeps(value, status.st_uid) && keeps(call.args[signature.value + 1], status.st_gid)
                       ? 0
                       : EPERM;
        }
        case Change::times: break;
    }
    std::array<timespec, 2> times{};
    if (value != 0 && pread(memory, times.data(), sizeof times, static_cast<off_t>(value)) != sizeof times)
        return EFAULT;
    return utimensat(file.get(), "", value != 0 ? times.data() : nullptr, AT_EMPTY_PATH) < 0 ? errno : 0;
}

}  // namespace agentbox
