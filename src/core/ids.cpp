#include "core/ids.hpp"

#include <grp.h>
#include <sched.h>
#include <sys/wait.h>

#include <array>
#include <map>

#include "core/base/error.hpp"
#include "core/mount_calls.hpp"

namespace agentbox {
namespace {

void write_process_file(std::string_view process, std::string_view name, const std::string& content) {
    const std::string path = fmt::format("/proc/{}/{}", process, name);
    if (!try_write_file(AT_FDCWD, path, content)) throw SystemError(Step::map_ids, errno, path);
}

/// `owner` becomes `sandbox_user`, and the usual ids stay themselves: a file whose owner or group had no
/// mapping could not even be deleted.
std::string idmap(uint32_t owner, uint32_t sandbox_user) {
    constexpr uint32_t nobody = 65534;
    std::string map = fmt::format("{} {} 1\n", owner, sandbox_user);
    const auto keep = [&](uint32_t first, uint32_t end) {
        if (first < end) map += fmt::format("{0} {0} {1}\n", first, end - first);
    };
    keep(0, std::min(owner, 1U));  // apart, because containers map id 0 apart
    keep(1, std::min(owner, nobody));
    keep(owner + 1, nobody);
    return map;
}

/// An idmapped mount takes its mapping from a user namespace, and only a process can make one.
Fd make_idmap_namespace(Owner owner, Owner sandbox_user) {
    alignas(16) std::array<char, 4096> stack;
    const auto leave_at_once = [](void*) { return 0; };
    const pid_t child = check(
        clone(leave_at_once, stack.end(), CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, nullptr),
        "create a user namespace");
    // The namespace lasts while the child is a zombie.
    const auto reap = [](const pid_t* pid) { waitpid(*pid, nullptr, __WALL); };
    const std::unique_ptr<const pid_t, decltype(reap)> zombie(&child);
    const std::string process = std::to_string(child);
    write_process_file(process, "uid_map", idmap(owner.uid, sandbox_user.uid));
    write_process_file(process, "gid_map", idmap(owner.gid, sandbox_user.gid));
    Fd mapping = open_at(AT_FDCWD, fmt::format("/proc/{}/ns/user", child), O_RDONLY);
    check(mapping.get(), "open a user namespace");
    return mapping;
}

}  // namespace

void map_ids(pid_t init, const Identity& identity) {
    const std::string process = std::to_string(init);
    // The kernel's condition for an unprivileged gid map.
    if (!identity.is_other_user) write_process_file(process, "setgroups", "deny");
    write_process_file(process, "uid_map", fmt::format("{} {} 1", identity.inside.uid, identity.outside.uid));
    write_process_file(process, "gid_map", fmt::format("{} {} 1", identity.inside.gid, identity.outside.gid));
}

std::vector<Fd> make_idmapped_trees(const Spec& spec) {
    std::vector<Fd> trees;
    std::map<std::pair<uid_t, gid_t>, Fd> namespaces;
    const auto add = [&](const Mount& mount) {
        if (!mount.act_as) return;
        Fd& mapping = namespaces[{mount.act_as->uid, mount.act_as->gid}];
        if (!mapping) mapping = make_idmap_namespace(*mount.act_as, spec.identity.outside);
        trees.push_back(clone_source(mount, mapping.get()));
    };
    for (const Mount& mount : spec.mounts) {
        if (!is_part_of_root(mount)) add(mount);
    }
    if (const auto root = whole_root(spec.mounts)) add(*root);
    return trees;
}

void switch_to_sandbox_user(const Identity& identity) {
    // Capabilities outlast this, because the namespace has no uid 0 to move away from.
    const auto [uid, gid] = identity.inside;
    check(setgroups(0, nullptr), "drop the supplementary groups");
    check(setresgid(gid, gid, gid), "change group");
    check(setresuid(uid, uid, uid), "change user");
}

}  // namespace agentbox
