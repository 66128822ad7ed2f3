#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/path.hpp"
#include "core/mount.hpp"
#include "sys/files.hpp"

namespace agentbox {

using FileTime = std::chrono::sys_time<std::chrono::nanoseconds>;

struct FileInfo {
    FileKind kind = FileKind::missing;
    Owner owner;
    mode_t mode = 0;
    bool is_denied = false;  ///< counts as missing only because its folder is closed to us
    mode_t type = 0;         ///< the S_IFMT bits, which tell the `other` kinds apart
    dev_t device = 0;        ///< a device node's number
    ino_t inode = 0;
    uint64_t size = 0;
    uint64_t link_count = 1;
    FileTime changed;   ///< the ctime, which no program can set
    FileTime modified;  ///< to the second
};

/// The host's files as planning sees them: read-only, and replaceable in tests.
/// What cannot be reached counts as missing.
class FileView {
public:
    virtual ~FileView() = default;
    /// Does not follow a symlink in the last component.
    virtual FileInfo info(const Path& path) const = 0;
    virtual std::string link_target(const Path& path) const = 0;
    virtual std::vector<DirEntry> list(const Path& folder) const = 0;
    /// Whether `folder` hides its contents from us, though a command could get at them by name or by chmod.
    virtual bool is_closed(const Path& folder) const = 0;
    /// Only a small regular file with no symlink in its path.
    virtual std::optional<std::string> read(const Path& path) const = 0;
    /// The first bytes of such a file, however large it is.
    virtual std::optional<std::string> read_start(const Path& path) const { return read(path); }
    /// All of such a file, up to 256M.
    virtual std::optional<std::string> read_large(const Path& path) const { return read(path); }
    /// When it was created, where the filesystem records that.
    virtual std::optional<FileTime> birth_time(const Path& /*path*/) const { return std::nullopt; }
};

/// agentbox's own folders for this user. They may not exist yet.
struct OwnFolders {
    Path config;  ///< profiles/
    Path state;   ///< changes/
    Path data;    ///< homes/
    Path runtime;
};

/// The facts about this machine and this caller that a plan depends on.
struct Host {
    const FileView* files = nullptr;
    Owner caller;
    std::string user_name;             ///< empty if /etc/passwd does not list the caller
    Path home;                         ///< $HOME, else the account's, else /
    std::optional<Path> account_home;  ///< from /etc/passwd
    std::optional<Path> current_folder;
    std::optional<Path> executable;  ///< agentbox's own file
    std::map<std::string, std::string> environment;
    OwnFolders own;
    std::vector<int> cpus;            ///< those we may run on, the current one first
    int landlock_abi = 0;             ///< 0: no Landlock
    bool is_nested = false;           ///< we run inside a sandbox of ours
    bool outer_init_listens = false;  ///< and its init has the only seccomp listener
    bool cpus_are_fixed = false;      ///< by that sandbox

    // Some facts show only by trying. The supervisor corrects these and plans again.
    std::optional<Owner> sandbox_user;  ///< an unprivileged host id that a root caller's sandbox can run as
    bool overlay_works = true;
    bool can_store_caches = true;  ///< the state folder takes a project's dependency cache
    bool listener_is_free = true;  ///< no container around us has taken the only seccomp listener
    bool has_cgroup = false;       ///< a cgroup with the memory and pids controllers is ready for this run
    bool cgroup_limits_cpu = false;
    bool cgroup_limits_io = false;

    std::string variable(const std::string& name) const;
    /// Resolves "~" and makes `text` absolute from `base`, without following symlinks.
    Path expand(std::string_view text, const Path& base) const;
};

Host probe_host();

}  // namespace agentbox
