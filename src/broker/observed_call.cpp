#include "broker/observed_call.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>
#include <climits>

#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using Kind = ObservedCall::Kind;

constexpr size_t most_arguments = 64;
constexpr size_t most_argument_bytes = 2048;
constexpr int none = -1;

enum class Link { followed, kept, by_flags };

/// Which argument holds what. A call that names two files has two rows.
struct Signature {
    int number;
    Kind kind;
    int folder;
    int path;
    Link link = Link::followed;
    int extra = none;  ///< the flags, or a program's arguments
};

constexpr Signature signatures[] = {
#ifdef SYS_open
    {SYS_open, Kind::read, none, 0, Link::by_flags, 1},
    {SYS_creat, Kind::create, none, 0},
    {SYS_stat, Kind::look, none, 0},
    {SYS_lstat, Kind::look, none, 0, Link::kept},
    {SYS_access, Kind::look, none, 0},
    {SYS_mkdir, Kind::add_name, none, 0, Link::kept},
    {SYS_mknod, Kind::add_name, none, 0, Link::kept},
    {SYS_link, Kind::add_name, none, 1, Link::kept},
    {SYS_symlink, Kind::add_name, none, 1, Link::kept},
    {SYS_rmdir, Kind::remove, none, 0, Link::kept},
    {SYS_unlink, Kind::remove, none, 0, Link::kept},
    {SYS_rename, Kind::remove, none, 0, Link::kept},
    {SYS_rename, Kind::replace, none, 1, Link::kept},
#endif
#ifdef SYS_renameat
    {SYS_renameat, Kind::remove, 0, 1, Link::kept},
    {SYS_renameat, Kind::replace, 2, 3, Link::kept},
#endif
    {SYS_openat, Kind::read, 0, 1, Link::by_flags, 2},
    {SYS_openat2, Kind::read, 0, 1, Link::by_flags, 2},
    {SYS_newfstatat, Kind::look, 0, 1, Link::by_flags, 3},
    {SYS_statx, Kind::look, 0, 1, Link::by_flags, 2},
    {SYS_faccessat, Kind::look, 0, 1},
    {SYS_faccessat2, Kind::look, 0, 1, Link::by_flags, 3},
    {SYS_chdir, Kind::look, none, 0},
    {SYS_truncate, Kind::write, none, 0},
    {SYS_mkdirat, Kind::add_name, 0, 1, Link::kept},
    {SYS_mknodat, Kind::add_name, 0, 1, Link::kept},
    {SYS_linkat, Kind::add_name, 2, 3, Link::kept},
    {SYS_symlinkat, Kind::add_name, 1, 2, Link::kept},
    {SYS_unlinkat, Kind::remove, 0, 1, Link::kept},
    {SYS_renameat2, Kind::remove, 0, 1, Link::kept},
    {SYS_renameat2, Kind::replace, 2, 3, Link::kept},
    {SYS_execve, Kind::execute, none, 0, Link::followed, 1},
    {SYS_execveat, Kind::execute, 0, 1, Link::followed, 2},
};

/// Paths that mean another place to each process, and where they lead in its folder of /proc.
constexpr std::pair<std::string_view, const char*> own_places[] = {{"/proc/self/", ""}, {"/dev/fd/", "fd/"}};

class Thread {
public:
    explicit Thread(pid_t id) : id_(id) {}

    std::string entry(std::string_view name) const { return fmt::format("/proc/{}/{}", id_, name); }

    /// Stops short at the end of a mapping.
    size_t read(uint64_t address, void* into, size_t size) const {
        const iovec ours{into, size};
        const iovec theirs{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
        ssize_t got = process_vm_readv(id_, &ours, 1, &theirs, 1, 0);
        // A sandbox around agentbox refuses that call.
        if (got < 0 && errno != EFAULT)
            got = pread(open_at(AT_FDCWD, entry("mem"), O_RDONLY).get(), into, size,
                        static_cast<off_t>(address));
        return std::max<ssize_t>(got, 0);
    }

    std::optional<std::string> read_text(uint64_t address) const {
        std::array<char, PATH_MAX> buffer;
        const std::string_view text(buffer.data(), read(address, buffer.data(), buffer.size()));
        if (text.empty()) return std::nullopt;
        return std::string(text.substr(0, text.find('\0')));
    }

    std::vector<std::string> read_arguments(uint64_t address) const {
        std::array<uint64_t, most_arguments + 1> pointers{};
        read(address, pointers.data(), sizeof pointers);
        std::vector<std::string> arguments;
        for (const uint64_t pointer : pointers) {
            if (pointer == 0) break;
            arguments.push_back(read_text(pointer).value_or(""));
        }
        return shortened(arguments);
    }

    std::optional<std::string> absolute(int folder, const std::string& path) const {
        if (path.starts_with('/')) return path;
        const auto base =
            read_link(AT_FDCWD, entry(folder == AT_FDCWD ? "cwd" : fmt::format("fd/{}", folder)));
        if (!base || !base->starts_with('/')) return std::nullopt;
        return path.empty() ? *base : fmt::format("{}/{}", *base, path);
    }

    /// A program that is named by its descriptor, or as the running one, under its own name.
    std::string unmasked(const std::string& path) const {
        for (const auto& [prefix, place] : own_places) {
            if (!path.starts_with(prefix)) continue;
            const std::string rest = path.substr(prefix.size());
            if (rest.find("..") == std::string::npos && rest.find('/', 3) == std::string::npos)
                return read_link(AT_FDCWD, entry(place + rest)).value_or(path);
        }
        return path;
    }

private:
    pid_t id_;
};

void apply_open_flags(uint64_t flags, ObservedCall& seen) {
    seen.follows_link = (flags & O_NOFOLLOW) == 0;
    if ((flags & O_PATH) != 0 || (flags & O_TMPFILE) == O_TMPFILE) {
        seen.kind = Kind::look;
    } else if ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_TRUNC | O_CREAT)) != 0) {
        seen.kind = (flags & O_CREAT) != 0 ? Kind::create : Kind::write;
    }
}

std::optional<ObservedCall> read_by(const Signature& signature, const seccomp_notif& call) {
    const auto& registers = call.data.args;
    ObservedCall seen{signature.kind, static_cast<pid_t>(call.pid)};
    const Thread thread(seen.thread);
    if (seen.kind == Kind::execute && runs_agentbox(seen.thread)) return std::nullopt;

    auto path = thread.read_text(registers[signature.path]);
    if (!path || (path->empty() && call.data.nr != SYS_execveat)) return std::nullopt;
    path = thread.absolute(
        signature.folder == none ? AT_FDCWD : static_cast<int>(registers[signature.folder]), *path);
    if (!path) return std::nullopt;
    seen.path = seen.kind == Kind::execute ? thread.unmasked(*path) : std::move(*path);

    uint64_t extra = signature.extra == none ? 0 : registers[signature.extra];
    static_assert(offsetof(open_how, flags) == 0);
    if (call.data.nr == SYS_openat2 && thread.read(extra, &extra, sizeof extra) != sizeof extra)
        return std::nullopt;
    if (seen.kind == Kind::execute) {
        seen.arguments = thread.read_arguments(extra);
    } else if (seen.kind == Kind::read) {
        apply_open_flags(extra, seen);
    } else {
        seen.follows_link = signature.link != Link::kept && (extra & AT_SYMLINK_NOFOLLOW) == 0;
    }
    return seen;
}

}  // namespace

bool runs_agentbox(pid_t thread) {
    struct stat own {};
    struct stat its {};
    return stat(Thread(thread).entry("exe").c_str(), &its) == 0 && stat("/proc/self/exe", &own) == 0 &&
           own.st_dev == its.st_dev && own.st_ino == its.st_ino;
}

std::vector<ObservedCall> read_file_call(const seccomp_notif& call) {
    std::vector<ObservedCall> files;
    for (const Signature& signature : signatures) {
        if (signature.number != call.data.nr) continue;
        if (auto seen = read_by(signature, call)) files.push_back(std::move(*seen));
    }
    return files;
}

std::string read_path(pid_t thread, int folder, uint64_t address) {
    const Thread caller(thread);
    std::string path = caller.read_text(address).value_or("");
    if (path.empty()) return path;
    if (!path.starts_with('/'))
        return caller.entry(folder == AT_FDCWD ? "cwd/" + path : fmt::format("fd/{}/{}", folder, path));
    for (const auto& [prefix, place] : own_places) {
        if (path.starts_with(prefix)) return caller.entry(place + path.substr(prefix.size()));
    }
    return path;
}

std::vector<std::string> shortened(const std::vector<std::string>& arguments) {
    std::vector<std::string> kept;
    size_t room = most_argument_bytes;
    for (const std::string& argument : arguments) {
        // Whole words only: a secret that was cut in two could no longer be found and redacted.
        if (kept.size() == most_arguments || argument.size() > room) {
            kept.emplace_back("...");
            break;
        }
        room -= kept.emplace_back(argument).size();
    }
    return kept;
}

}  // namespace agentbox
