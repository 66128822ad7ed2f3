#pragma once

#include <memory>

#include "core/seccomp/guard.hpp"
#include "host/host.hpp"
#include "plan/abilities.hpp"
#include "plan/commands.hpp"
#include "plan/guest.hpp"
#include "policy/policy.hpp"

namespace agentbox {

struct SeccompPlan {
    SyscallPolicy adjustments;
    std::vector<Guard> guards;
    bool uses_tracer = false;  ///< in place of the listener, which an outer sandbox has taken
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
    /// Symlinks among dependencies and build products, through which the host would execute a file.
    std::vector<Path> executed_links;
};

/// One project's own copy of a dependency cache, in plan/project_cache.hpp.
struct ProjectCache;

/// What the gate and the backend want inside the sandbox.
struct PlanAdditions {
    std::map<std::string, std::string> environment;         ///< the policy's own variables win over these
    std::map<std::string, std::string> forced_environment;  ///< these win over the policy's
    std::map<Path, std::string> files;       ///< read-only; replaces a made-up or host file at that path
    std::map<std::string, Path> home_links;  ///< from a name in HOME, unless that is taken, to one of those
    /// To add to the system's own, in PEM form, by the name under which OpenSSL looks each up in a folder.
    std::map<std::string, std::string> certificates;
    std::vector<Listener> listeners;
    bool needs_socket_source = false;
    std::vector<Path> secret_files;  ///< host files to mask wherever they would show
    std::vector<std::string> degraded;
    std::optional<GuestBoot> boot;
};

/// Everything that will be enforced and reported, as data. Init gets its part as a Spec.
struct Plan {
    std::string id;
    std::string_view isolation;  ///< its name, for messages
    Abilities abilities;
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

    std::vector<Path> own_folders;           ///< agentbox's folders on the host that must exist first
    std::optional<Path> host_scratch;        ///< without mounts: the host folder behind HOME and TMPDIR
    std::vector<Path> writable;              ///< host paths that writes reach
    std::vector<Path> watched;               ///< host paths that the host would execute and no mount protects
    std::vector<Path> guarded;               ///< those of them that git tracks, and may check out
    std::map<Path, std::string> records;     ///< files in agentbox's state, which the supervisor writes
    std::map<Path, std::string> home_files;  ///< the user's settings, by their host paths in a lasting HOME
    bool follows_pointers = false;           ///< something is shown on the word of the workspace's files
    std::vector<Path> removable;             ///< masked build products, and the folders that they pin
    /// Folders in agentbox's state that `mounts` show, and that the supervisor fills first.
    std::vector<std::shared_ptr<const ProjectCache>> project_caches;
    std::vector<std::string> degraded;
    std::vector<std::string> notices;
};

struct Draft;

/// A backend's part in planning.
class IsolationPlanner {
public:
    virtual ~IsolationPlanner() = default;
    virtual Abilities abilities() const = 0;
    /// The last step. Throws at what this isolation cannot honour.
    virtual void finish_plan(Draft& /*draft*/, const PlanAdditions& /*additions*/) const {}
};

/// Reads the host only through `host`, and changes nothing. Throws where the policy cannot be met.
Plan make_plan(const IsolationPlanner& isolation, const Policy& policy, const Host& host,
               const std::string& id, const PlanAdditions& additions);

/// As the caller would type it: from the workspace, or else in full.
inline std::string name_in_workspace(const Path& path, const Plan& plan) {
    const Path& workspace = plan.workspace.host_path;
    return std::string(workspace.contains(path) && path != workspace ? path.below(workspace) : path.str());
}

}  // namespace agentbox
