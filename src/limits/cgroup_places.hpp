#pragma once

// Where in the hierarchy a sandbox may go. Two rules decide: a cgroup is made only in a subtree that systemd
// has given away, and the sandbox stays below every cgroup that limits its caller.

#include <optional>

#include "core/base/path.hpp"

namespace agentbox {

constexpr const char* cgroup_hierarchy = "/sys/fs/cgroup";
constexpr std::string_view cgroup_prefix = "agentbox-";

/// 0 is this process.
std::optional<Path> cgroup_of(pid_t pid);

/// The highest cgroup from `own` upwards that is not systemd's to manage.
std::optional<Path> delegated_top(const Path& own);

/// Whether a process that went from `own` to below `destination` would escape a limit.
bool would_escape_a_limit(const Path& own, const Path& destination);

/// The slice, nearest to the caller, in which its systemd could start a scope.
struct ScopePlace {
    Path slice;
    std::string slice_name;
    /// The kernel lets a user start a process in another cgroup only if what lies above both is the user's.
    bool is_within_reach = true;
};
ScopePlace scope_place_for(const Path& own, uid_t user);

}  // namespace agentbox
