#pragma once

#include "host/host.hpp"
#include "plan/commands.hpp"
#include "plan/guest.hpp"
#include "policy/policy.hpp"

namespace agentbox {

/// Fixed places inside a sandbox that has mounts.
namespace inside {
constexpr const char* workspace = "/workspace";
constexpr const char* own = "/agentbox";
constexpr const char* home = "/agentbox/home";
constexpr const char* git_settings = "/agentbox/git";
constexpr const char* private_configs = "/agentbox/config";
}  // namespace inside

struct Access {
    bool write = false;
    bool execute = false;
};

enum class MountKind {
    bind,     ///< the host's `source`, with its submounts
    device,   ///< the host's device node `source`
    overlay,  ///< the host's `source`, with writes going to scratch
    copy,     ///< a copy of the host's `source` on scratch
    scratch,  ///< an empty folder on scratch
    proc,
    devpts,
    file,     ///< a file that holds `content`
    symlink,  ///< to `content`
    mask,  ///< covers `target`: empty and read-only, or if writable with a private file that holds `content`
    divert,   ///< covers `target` with a symlink to `content`
    shadow,   ///< covers the folder `target` with a private copy of itself
    protect,  ///< makes `target` read-only
    pin,      ///< keeps `target` from being renamed or removed
    alias,    ///< shows `source`, a path inside, at `target` too
};

/// One step of building the sandbox's root. No path in it leads through a symlink.
struct Mount {
    MountKind kind;
    Path target;
    Path source;
    std::string content;
    Access access;
    bool is_folder = true;
    bool is_system = false;       ///< `source` lies where no sandbox's files could redirect it
    bool is_independent = false;  ///< neither in nor around another mount, so any thread may make it
    bool make_target = true;      ///< false where that would create a file on the host
    bool optional = false;        ///< skipped where its source is closed, or its target missing or taken
    bool in_place = false;        ///< a mask that replaces the file in an overlay or copy, with no mount
    std::optional<Owner> act_as;  ///< for a root caller: whose files under `source` count as the sandbox's
    std::string reason;           ///< the rule behind it, for messages

    bool is_cover() const { return kind >= MountKind::mask && kind <= MountKind::pin; }
    bool shows_host_files() const {
        return kind == MountKind::bind || kind == MountKind::overlay || kind == MountKind::copy;
    }
};

/// What Landlock allows at and below one path.
struct PathRule {
    enum class Kind { list, files, device, socket };
    Path path;
    Kind kind = Kind::files;
    Access access;
    bool optional = false;  ///< the path may be missing
    std::string reason;     ///< the rule behind it, where no mount holds that
};

struct LandlockPlan {
    int abi = 0;
    bool deny_network = false;
    std::vector<PathRule> rules;
};

/// Filters that narrow the allowlist. isolation/seccomp/rules.cpp defines each.
enum class Guard {
    arguments,
    no_setuid,
    no_setgid,
    no_memfd,
    no_debugging,
    fixed_affinity,
    shared_host,
    no_unix_sockets,
    no_truncate,
    no_signal_owner,
    no_listener,
    ask_forks,
    ask_child_handler,
    ask_files,
    ask_processes,
    ask_signals,
    ask_loader,
    ask_renames,
    tell_programs,
    tell_everything,
};
constexpr size_t guard_count = static_cast<size_t>(Guard::tell_everything) + 1;
/// These put calls to the supervisor instead of refusing them.
constexpr bool asks_supervisor(Guard guard) {
    return guard >= Guard::ask_forks;
}

struct SeccompPlan {
    SyscallPolicy adjustments;
    std::vector<Guard> guards;
};

struct Identity {
    Owner inside;
    Owner outside;
    bool is_stand_in = false;  ///< `outside` is not the caller
};

struct LimitPlan {
    Limits wanted;
    bool by_cgroup = false;
    bool pids_by_rlimit = false;
    std::vector<int> cpus;  ///< the affinity; empty to leave it
    std::optional<uint64_t> inodes;
};

/// The git repository that the workspace is, or lies in.
struct Repository {
    Path top;         ///< of its working tree
    Path git_folder;  ///< holds this working tree's HEAD and index
    Path common;      ///< holds the history; the same, except for a linked worktree
};

struct WorkspacePlan {
    WorkspaceMode mode = WorkspaceMode::empty;  ///< as it will be, after any fallback
    Path host_path;
    Path inside_path;          ///< where its mount is; /workspace may be an alias of it
    std::vector<Path> masked;  ///< host paths that the command does not see
    std::optional<Repository> repository;
    /// Each group names one file, inside. An overlay would part the names at the first write.
    std::vector<std::vector<Path>> hard_links;
};

/// A socket that listens inside from the start, and is held outside.
struct Listener {
    enum class Kind { tcp, udp, unix_stream };
    Kind kind = Kind::tcp;
    std::string address;  ///< a numeric IPv4 or IPv6 address, or a path inside
    uint16_t port = 0;
};

/// What the supervisor's features want inside the sandbox.
struct Provisions {
    std::map<std::string, std::string> environment;         ///< the policy's own variables win over these
    std::map<std::string, std::string> forced_environment;  ///< these win over the policy's
    std::map<Path, std::string> files;  ///< read-only; replaces a made-up or host file at that path
    std::vector<Listener> listeners;
    bool needs_socket_source = false;
    std::vector<Path> secret_files;  ///< host files to mask wherever they would show
    std::vector<std::string> degraded;
    std::optional<MicrovmParts> microvm;
};

/// Everything that will be enforced, as data. Init carries it out and decides nothing.
struct Plan {
    std::string id;
    Isolation isolation = Isolation::namespaces;
    Identity identity;
    WorkspacePlan workspace;
    std::vector<Mount> mounts;  ///< in order
    LandlockPlan landlock;
    SeccompPlan seccomp;
    SecurityModulePolicy security;
    LimitPlan limits;
    CommandPlan commands;
    GuestPlan guest;
    std::vector<Listener> listeners;
    bool needs_socket_source = false;
    std::vector<std::string> environment;  ///< NAME=VALUE
    Path start_folder;

    std::vector<Path> own_folders;        ///< agentbox's folders on the host that must exist first
    std::optional<Path> host_scratch;     ///< without mounts: the host folder behind HOME and TMPDIR
    std::vector<Path> writable;           ///< host paths that writes reach
    std::vector<Path> watched;            ///< host paths that the host would execute and no mount protects
    std::vector<Path> guarded;            ///< those of them that git tracks, and may check out
    std::map<Path, std::string> records;  ///< files in agentbox's state, which the supervisor writes
    bool follows_pointers = false;        ///< something is shown on the word of the workspace's files
    std::vector<std::string> degraded;
    std::vector<std::string> notices;

    bool has_namespaces() const { return isolation != Isolation::process; }
    /// The command runs on another kernel, which itself runs inside the namespaces.
    bool has_guest() const { return isolation == Isolation::gvisor || isolation == Isolation::microvm; }
};

/// Where on the scratch space init keeps what is private of `plan.mounts[index]`.
inline std::string scratch_name(size_t index) {
    return "mount-" + std::to_string(index);
}

/// Reads the host only through `host`, and changes nothing. Throws where the policy cannot be met.
Plan make_plan(const Policy& policy, const Host& host, const std::string& id,
               const Provisions& provisions = {});

}  // namespace agentbox
