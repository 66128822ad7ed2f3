#include "nesting/ceiling.hpp"

#include <sys/statvfs.h>

#include <array>

#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "host/enclosure.hpp"
#include "plan/inside_files.hpp"
#include "sys/text.hpp"

namespace agentbox::nesting {
namespace {

// A nested supervisor cannot come under the outer sandbox's Landlock rules, since Landlock forbids mounts. So
// it takes no key that would have it start a program or connect to a unix socket. A key that is not
// listed here is refused.
// clang-format off
constexpr std::string_view nestable_keys[] = {
    "isolation", "strict", "credentials", "approval.timeout",
    "audit.*", "changes.*", "commands.*", "environment.*", "findings.*", "limits.*", "nesting.*", "syscalls.*",
    "workspace.*",
    "filesystem.read", "filesystem.write", "filesystem.hide", "filesystem.home", "filesystem.allow_sensitive",
    "filesystem.mask_secrets", "filesystem.toolchains", "filesystem.caches", "filesystem.rootfs",
    "filesystem.image",
    "network.mode", "network.allow", "network.deny", "network.resolve", "network.name_servers",
    "network.host_ports", "network.publish", "network.ca_files"};
// clang-format on

// Each of these holds a promise that a nested plan might see no need for. The last one makes folders
// on the outer overlay renamable.
constexpr std::array inherited_guards{Guard::no_setuid,    Guard::no_setgid,      Guard::no_memfd,
                                      Guard::no_debugging, Guard::fixed_affinity, Guard::ask_connects,
                                      Guard::ask_renames};

constexpr std::string_view from_outer = "the outer sandbox";

void refuse_other_keys(const Policy& policy) {
    for (const auto& [entry, origin] : policy.origins) {
        const std::string key = entry.substr(0, entry.find('='));
        if (!matches_any(nestable_keys, key))
            fail("{}: a nested sandbox cannot have {}; set that on the outer sandbox", origin, key);
    }
    if (backend_for(policy).abilities().has_guest) {
        fail("{}: a nested sandbox cannot have {} isolation; add --isolation namespace",
             policy.origins.at("isolation"), name_of(policy.isolation));
    }
    for (const Credential& credential : policy.network.credentials) {
        if (credential.source.kind != SecretSource::Kind::command && credential.source.revoke.empty())
            continue;
        fail(
            "a nested sandbox runs no command for the credential {0}; run it first, and put the value in {0}",
            credential.name);
    }
}

bool makes_filesystem(const Mount& mount) {
    return mount.kind == MountKind::overlay || mount.kind == MountKind::copy ||
           mount.kind == MountKind::scratch || mount.kind == MountKind::shadow;
}

/// The outer sandbox's Landlock rules let it write below each of its writable mounts, and nowhere else.
bool outer_may_write(const Path& path) {
    for (Path up = path; !up.is_root(); up = up.parent()) {
        struct statvfs mount {};
        if (statvfs(up.c_str(), &mount) == 0 && (mount.f_flag & ST_RDONLY) == 0) return true;
    }
    return false;
}

/// A read-only mount stays so in a nested sandbox, but only Landlock keeps a command from writing to its
/// FIFOs.
void verify_writes(const PathRule& rule, const InsideFiles& inside) {
    if (!rule.access.write) return;
    const Place place = inside.place_of(rule.path);
    if (!place.host_path || (place.mount != nullptr && place.mount->kind != MountKind::bind)) return;
    if (!outer_may_write(*place.host_path))
        fail("a nested sandbox can write to {} only if the outer one can; show it read-only",
             *place.host_path);
}

}  // namespace

Ceiling Ceiling::of(const Policy& policy, const Plan& plan) {
    Ceiling ceiling{.depth = policy.nesting.depth + 1,
                    .sandboxes = policy.nesting.sandboxes,
                    .syscalls = plan.seccomp.adjustments,
                    .executes_writes = policy.workspace.exec,
                    .is_traced = plan.commands.is_traced,
                    .restricts_programs = plan.commands.is_restricted,
                    .programs = plan.commands.programs};
    for (const Guard guard : inherited_guards) {
        if (contains(plan.seccomp.guards, guard)) ceiling.guards.push_back(guard);
    }
    for (const PathRule& rule : plan.landlock.rules) {
        if (ceiling.restricts_programs && rule.access.execute) ceiling.executables.push_back(rule.path);
    }
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::mask && Path("/proc").contains(mount.target))
            ceiling.hidden_in_proc.push_back(mount.target);
    }
    constexpr std::string_view proxy_variable = "HTTPS_PROXY=";
    for (const std::string& entry : plan.environment) {
        if (entry.starts_with(proxy_variable)) ceiling.proxy = entry.substr(proxy_variable.size());
    }
    return ceiling;
}

void Ceiling::narrow(Policy& policy) const {
    refuse_other_keys(policy);
    for (const std::string& call : policy.syscalls.allow) {
        if (!contains(syscalls.allow, call))
            fail("syscalls.allow: a nested sandbox can allow {} only if the outer one does", call);
    }
    policy.syscalls.deny.insert(policy.syscalls.deny.end(), syscalls.deny.begin(), syscalls.deny.end());
    policy.nesting = {std::min(policy.nesting.sandboxes, sandboxes), depth, guards};
    policy.workspace.exec &= executes_writes;
    if (is_traced && !std::exchange(policy.audit.trace, true)) policy.origins.erase("audit.trace");
    if (restricts_programs && policy.commands.allow.empty()) {
        if (programs.empty()) fail("the outer sandbox allows no program");
        for (const Path& program : programs)
            policy.commands.allow.push_back({program.str(), std::string(from_outer)});
    }
    for (const Path& path : hidden_in_proc) policy.filesystem.hide.push_back(path.str());
}

void Ceiling::verify(const Plan& plan, const FileView& files) const {
    const InsideFiles inside(plan, files);
    const auto is_among = [&](const std::vector<Path>& allowed, const Path& path) {
        const auto source = inside.place_of(path).host_path;
        return source && contains(allowed, *source);
    };
    for (const PathRule& rule : plan.landlock.rules) {
        if (rule.kind == PathRule::Kind::socket && rule.path.str() != nesting_socket)
            fail("a nested sandbox cannot be given the socket {}; use a port, with --host-port", rule.path);
        verify_writes(rule, inside);
        if (!restricts_programs || !rule.access.execute) continue;
        if (!is_among(contains(plan.commands.programs, rule.path) ? programs : executables, rule.path))
            fail("a nested sandbox can allow the program {} only if the outer one does", rule.path);
    }
    if (executes_writes && !restricts_programs) return;
    // A bind keeps the outer mount's noexec. A new filesystem would not.
    for (const Mount& mount : plan.mounts) {
        if (makes_filesystem(mount) && mount.access.execute)
            fail("the outer sandbox executes nothing that it writes, and {} would", mount.target);
    }
}

}  // namespace agentbox::nesting
