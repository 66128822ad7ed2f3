#pragma once

// What the steps of make_plan share. For this folder and the backends.

#include "plan/plan.hpp"
#include "plan/project_record.hpp"
#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "plan/survey.hpp"

namespace agentbox {

struct Draft {
    const Policy& policy;
    const Host& host;
    const FileView& files;
    const FileView& files_once;  ///< for a walk, whose many answers are not worth remembering
    const SensitivePaths sensitive;

    Plan plan;
    std::optional<Path> root;  ///< the host folder behind --rootfs or --image
    std::map<std::string, std::string> image_environment;
    Path home_inside;
    std::string user_inside;
    std::vector<Path> granted;     ///< host paths shown at the caller's wish, the workspace among them
    std::vector<Path> hidden;      ///< host paths to mask wherever they show
    std::vector<Path> unwritable;  ///< host paths to keep read-only wherever they show writable
    std::vector<Path> pinned;      ///< host paths that must not be renamed or removed
    std::vector<Path> shadowed;    ///< host folders of which the command gets a private copy
    std::map<Path, std::string> diverted;       ///< git's configuration files, with what their copies hold
    std::map<Path, std::string> mask_contents;  ///< for those of `hidden` that get a writable mask
    std::optional<Path> workspace;              ///< its host path, unless it is empty
    std::optional<Path> project;                ///< the top of its repository, or else the workspace
    std::optional<ProjectRecord> record;
    Survey survey;  ///< of the project
    std::vector<DirEntry> workspace_entries;
    std::optional<Path> linked_git_folder;
    /// Added to the command's environment, unless the policy sets the same name.
    std::map<std::string, std::string> tool_environment;

    /// What `text` means in a policy: "~" is the caller's home, and relative paths start at the workspace.
    Path expand(std::string_view text) const { return host.expand(text, plan.workspace.host_path); }
    /// A workspace whose own path lies under /workspace cannot be in both places.
    bool has_workspace_alias() const {
        return plan.abilities.has_namespaces && !Path(inside::workspace).contains(plan.workspace.inside_path);
    }
    Access writable_access() const { return {true, policy.workspace.exec}; }

    /// Shows a host path at the same place inside, read-only unless the caller changes the mount.
    Mount& show(const Resolved& source, std::string_view reason);
    /// Shows a folder of the project as the workspace mode says.
    Mount& show_as_workspace(const Resolved& source, std::string_view reason);
    /// Lets the command find `real` by the name that the caller knows it by.
    void link(const Path& known_as, const Path& real);
    /// The same under the sandbox's HOME, where tools look for their files, if `known_as` is under the
    /// caller's.
    void link_from_home(const Path& known_as, const Path& real);
    Mount& show_device(const Path& source, const Path& target, std::string_view reason);
    Mount& add_file(const Path& target, std::string content);
    /// Walks `top`, and has the supervisor keep the cache.
    Survey take_survey(const Path& top);
    /// Where the command could create one of our folders, we create it first, so that a mount can cover it.
    void reserve_own_folder(const Path& folder);

    /// Whether some mount already shows this host path at the same place.
    bool is_shown(const Path& path) const;
    bool is_granted(const Path& path) const;
    /// Whether writes to this host path reach the host.
    bool is_writable(const Path& path) const;
    /// Whether the way to `resolved` took a symlink that the workspace holds.
    bool took_workspace_link(const Resolved& resolved) const;
    /// Whether the way to `resolved` left the workspace by a symlink that the workspace holds.
    bool is_redirected(const Resolved& resolved) const;
    /// Whose files a root caller's sandbox may treat as its own under `source`.
    std::optional<Owner> acting_owner(const FileInfo& source) const;
};

/// The deepest of `mounts` that holds `path` inside.
const Mount* mount_holding(const std::vector<Mount>& mounts, const Path& path);

/// Sets `root`, for plan_system.
void choose_root(Draft& draft);
/// Adds the files of `root` around the settled mounts.
void fill_from_root(Draft& draft);
/// Whatever could be written in a writable /proc, bar the processes' own files. For plan_covers.
std::vector<Mount> covers_of_proc(const Draft& draft, const Mount& proc);
/// For plan_system.
void plan_system_facts(Draft& draft);
/// For find_hidden.
void find_secret_files(Draft& draft);
/// For plan_devices.
void plan_gpu(Draft& draft);

// The steps, in their order.
void plan_identity(Draft& draft);
void choose_workspace(Draft& draft);
void find_repository(Draft& draft);
void plan_system(Draft& draft);
void plan_etc(Draft& draft);
/// With the dependency caches.
void plan_toolchains(Draft& draft);
void plan_devices(Draft& draft);
void plan_nesting(Draft& draft);
void plan_certificates(Draft& draft, const PlanAdditions& additions);
void plan_workspace(Draft& draft);
void plan_repository(Draft& draft);
void plan_grants(Draft& draft);
void find_hidden(Draft& draft);
void plan_git_settings(Draft& draft);
void settle_mounts(Draft& draft);
void find_protections(Draft& draft);
void find_git_credentials(Draft& draft);
void plan_covers(Draft& draft);
void plan_hard_links(Draft& draft);
void plan_landlock(Draft& draft);
void plan_limits(Draft& draft);
void plan_seccomp(Draft& draft);
void plan_environment(Draft& draft, const PlanAdditions& additions);
void plan_commands(Draft& draft);

}  // namespace agentbox
