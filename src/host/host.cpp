#include "host/host.hpp"

#include <linux/landlock.h>
#include <pwd.h>
#include <sched.h>
#include <sys/syscall.h>

#include <array>
#include <climits>
#include <cstdio>

#include "core/base/absence.hpp"
#include "core/base/error.hpp"
#include "host/enclosure.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

class RealFiles final : public FileView {
public:
    FileInfo info(const Path& path) const override {
        struct stat status {};
        if (lstat(path.c_str(), &status) < 0) {
            excuse_absence("inspect", path.str());
            return {.is_denied = errno == EACCES};
        }
        return {.kind = kind_of_mode(status.st_mode),
                .owner = {status.st_uid, status.st_gid},
                .mode = status.st_mode & ALLPERMS,
                .type = status.st_mode & S_IFMT,
                .device = status.st_rdev,
                .inode = status.st_ino,
                .size = static_cast<uint64_t>(status.st_size),
                .link_count = status.st_nlink,
                .changed = FileTime(std::chrono::seconds(status.st_ctim.tv_sec) +
                                    std::chrono::nanoseconds(status.st_ctim.tv_nsec)),
                .modified = FileTime(std::chrono::seconds(status.st_mtim.tv_sec))};
    }

    std::optional<FileTime> birth_time(const Path& path) const override {
        struct statx status {};
        check(statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status), "inspect",
              path.str());
        if ((status.stx_mask & STATX_BTIME) == 0) return std::nullopt;
        return FileTime(std::chrono::seconds(status.stx_btime.tv_sec) +
                        std::chrono::nanoseconds(status.stx_btime.tv_nsec));
    }

    std::string link_target(const Path& path) const override {
        const auto target = read_link(AT_FDCWD, path.str());
        if (!target && errno != EINVAL) excuse_absence("read the symlink", path.str());
        return target.value_or("");
    }

    std::vector<DirEntry> list(const Path& folder) const override {
        const Fd dir = open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY);
        if (!dir) excuse_absence("list", folder.str());
        return dir ? list_directory(dir.get()) : std::vector<DirEntry>();
    }

    bool is_closed(const Path& folder) const override {
        if (access(folder.c_str(), R_OK | X_OK) == 0) return false;
        excuse_absence("inspect", folder.str());
        if (errno != EACCES) return false;
        const FileInfo found = info(folder);
        return found.kind == FileKind::directory &&
               (found.owner.uid == geteuid() || access(folder.c_str(), X_OK) == 0);
    }

    std::optional<std::string> read(const Path& path) const override {
        return read_within(path, size_t{1} << 20);
    }

    std::optional<std::string> read_large(const Path& path) const override {
        constexpr size_t largest = size_t{256} << 20;
        const Fd file = open_regular(path);
        struct stat status {};
        if (!file || fstat(file.get(), &status) < 0 || std::cmp_greater(status.st_size, largest))
            return read_within(path, largest);
        // In one piece, since growing a string to the size of a large index takes far longer.
        std::string content(status.st_size + 1, '\0');
        if (::read(file.get(), content.data(), content.size()) != status.st_size)
            return read_within(path, largest);
        content.pop_back();
        return content;
    }

    std::optional<std::string> read_start(const Path& path) const override {
        std::string start(size_t{64} << 10, '\0');
        const ssize_t size = pread(open_regular(path).get(), start.data(), start.size(), 0);
        if (size < 0) return std::nullopt;
        start.resize(size);
        return start;
    }

private:
    static std::optional<std::string> read_within(const Path& path, size_t limit) {
        const Fd file = open_regular(path);
        auto content = file ? read_all(file.get(), limit) : std::nullopt;
        if (file && !content && errno != EFBIG) excuse_absence("read", path.str());
        return content;
    }

    static Fd open_regular(const Path& path) {
        // Non-blocking, because a workspace may hold a FIFO where we expect a file.
        Fd file = open_without_symlinks(AT_FDCWD, path.str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
        struct stat status {};
        if (!file || fstat(file.get(), &status) < 0) excuse_absence("read", path.str());
        return S_ISREG(status.st_mode) ? std::move(file) : Fd();
    }
};

/// Reads the file itself, because a static binary cannot load NSS modules.
void read_account(Host& host) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen("/etc/passwd", "re"), std::fclose);
    while (const passwd* account = file ? fgetpwent(file.get()) : nullptr) {
        if (account->pw_uid != host.caller.uid) continue;
        host.user_name = account->pw_name;
        if (account->pw_dir != nullptr && account->pw_dir[0] == '/')
            host.account_home = Path(account->pw_dir);
        return;
    }
    // A table that ended early would leave a home folder unguarded.
    if (!file || std::ferror(file.get()) != 0) excuse_absence("read", "/etc/passwd");
}

std::vector<int> read_cpus() {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    // EINVAL: the machine has more CPUs than a cpu_set_t holds.
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 && errno != EINVAL)
        throw SystemError("find the CPUs", errno);
    // Starting where the scheduler put us spreads parallel sandboxes over the machine.
    const int current = std::max(sched_getcpu(), 0);
    std::vector<int> cpus;
    for (int step = 0; step < CPU_SETSIZE; ++step) {
        const int cpu = (current + step) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
    return cpus;
}

bool is_mapped(const char* map_file, uint64_t id) {
    const auto map = read_file(AT_FDCWD, map_file);
    if (!map) excuse_absence("read", map_file);
    return map && any_of(split(*map, '\n'), [&](std::string_view line) {
               const auto fields = split(line, ' ');
               const uint64_t first = parse_unsigned(fields.at(0)).value_or(0);
               return id >= first && id - first < parse_unsigned(fields.at(2)).value_or(0);
           });
}

std::optional<Owner> find_sandbox_user() {
    // The first lies in a range that neither distributions nor systemd hand out.
    // The second, "nobody", serves containers that have only 65536 ids.
    for (const uid_t id : {2'000'000'000U, 65'534U}) {
        if (is_mapped("/proc/self/uid_map", id) && is_mapped("/proc/self/gid_map", id)) return Owner{id, id};
    }
    return std::nullopt;
}

int find_landlock_abi() {
    const long abi = syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
    // Not built in, switched off, or hidden by a container's filter.
    if (abi < 0 && (errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM)) return 0;
    return static_cast<int>(check(abi, "ask for Landlock's version"));
}

OwnFolders find_own_folders(const Host& host) {
    const auto under = [&](const char* variable, const Path& fallback) {
        const std::string value = host.variable(variable);
        return (value.starts_with('/') ? Path(value) : fallback) / "agentbox";
    };
    return {under("XDG_CONFIG_HOME", host.home / ".config"),
            under("XDG_STATE_HOME", host.home / ".local/state"),
            under("XDG_DATA_HOME", host.home / ".local/share"),
            under("XDG_RUNTIME_DIR", Path(fmt::format("/run/user/{}", host.caller.uid)))};
}

}  // namespace

std::string Host::variable(const std::string& name) const {
    const auto found = environment.find(name);
    return found == environment.end() ? "" : found->second;
}

Path Host::expand(std::string_view text, const Path& base) const {
    if (text == "~" || text.starts_with("~/")) return Path(home.str() + std::string(text.substr(1)));
    return base / text;
}

Host probe_host() {
    static const RealFiles real_files;
    Host host;
    host.files = &real_files;
    host.caller = {geteuid(), getegid()};
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const size_t equals = text.find('=');
        if (equals != std::string_view::npos)
            host.environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
    read_account(host);
    const std::string home = host.variable("HOME");
    host.home = home.starts_with('/') ? Path(home) : host.account_home.value_or(Path());
    std::array<char, PATH_MAX> folder;
    if (getcwd(folder.data(), folder.size()) != nullptr) {
        host.current_folder = Path(folder.data());
    } else if (errno != ERANGE) {
        excuse_absence("find the current folder");
    }
    if (const auto executable = read_link(AT_FDCWD, "/proc/self/exe")) host.executable = Path(*executable);
    host.own = find_own_folders(host);
    host.cpus = read_cpus();
    if (is_inside_sandbox()) {
        host.outer_init_listens = has_outer_init_the_listener();
        host.is_nested = host.outer_init_listens || is_proc_read_only();
        host.cpus_are_fixed = !may_choose_cpus();
    }
    host.landlock_abi = find_landlock_abi();
    if (host.caller.uid == 0) host.sandbox_user = find_sandbox_user();
    return host;
}

}  // namespace agentbox
