#include "core/mount_calls.hpp"

#include <sys/mount.h>
#include <sys/syscall.h>

#include "core/base/error.hpp"
#include "core/base/strings.hpp"

namespace agentbox {

uint64_t attributes_for(Access access) {
    return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (access.write ? 0 : MOUNT_ATTR_RDONLY) |
           (access.execute ? 0 : MOUNT_ATTR_NOEXEC);
}

void make_mounts_private() {
    check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), Step::make_mounts_private);
}

Fd new_filesystem(const char* type, const std::vector<MountOption>& options, uint64_t attributes, Step step) {
    const std::string words = fmt::format("mount a new {}", type);
    const Action action(words, step);
    const Fd context(check(fsopen(type, FSOPEN_CLOEXEC), action));
    for (const auto& [name, value] : options) {
        check(fsconfig(context.get(), value.empty() ? FSCONFIG_SET_FLAG : FSCONFIG_SET_STRING, name,
                       value.empty() ? nullptr : value.c_str(), 0),
              action);
    }
    check(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), action);
    return Fd(check(fsmount(context.get(), FSMOUNT_CLOEXEC, static_cast<unsigned>(attributes)), action));
}

namespace {

Fd clone_at(int place, const char* path, uint64_t attributes, const Path& name, int idmap_namespace) {
    Fd tree(check(open_tree(place, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH),
                  "bind", name.str()));
    // A copy of a shared mount is its peer: without this, what we mount on it would appear on the host.
    mount_attr change{.attr_set = attributes, .propagation = MS_PRIVATE};
    if (idmap_namespace >= 0) {
        change.attr_set |= MOUNT_ATTR_IDMAP;
        change.userns_fd = idmap_namespace;
    }
    check(mount_setattr(tree.get(), "", AT_RECURSIVE | AT_EMPTY_PATH, &change, sizeof change),
          "set the mount flags of", name.str());
    return tree;
}

std::optional<uint64_t> mount_id(int tree, unsigned kind) {
    struct statx status {};
    if (statx(tree, "", AT_EMPTY_PATH, kind, &status) < 0 || (status.stx_mask & kind) == 0)
        return std::nullopt;
    return status.stx_mnt_id;
}

/// Asks listmount, from Linux 6.8, which Debian 12's headers lack. It need not go through the whole table.
std::optional<bool> lists_a_submount(int tree) {
    constexpr long listmount = 458;
    constexpr unsigned unique_id = 0x4000;  // STATX_MNT_ID_UNIQUE
    const auto id = mount_id(tree, unique_id);
    if (!id) return std::nullopt;
    const struct {
        uint32_t size, unused;
        uint64_t parent, start_after;
    } request{.size = sizeof request, .parent = *id};
    uint64_t first = 0;
    const long count = syscall(listmount, &request, &first, 1, 0);
    return count < 0 ? std::nullopt : std::optional(count > 0);
}

}  // namespace

Fd clone_tree(int place, uint64_t attributes, const Path& name) {
    // `place` may come straight from an open that failed, whose errno is then the cause to report.
    return clone_at(check(place, "open", name.str()), "", attributes, name, -1);
}

Fd clone_source(const Mount& mount, int idmap_namespace) {
    uint64_t attributes = attributes_for(mount.access);
    if (mount.kind == MountKind::device) attributes &= ~uint64_t{MOUNT_ATTR_NODEV};
    if (mount.kind != MountKind::bind) attributes |= MOUNT_ATTR_RDONLY;
    if (mount.is_system)
        return clone_at(AT_FDCWD, mount.source.c_str(), attributes, mount.source, idmap_namespace);
    // The plan resolved every symlink, so one that is here now was planted since.
    const Fd source = open_without_symlinks(AT_FDCWD, mount.source.str(), O_PATH);
    return clone_at(check(source.get(), "open", mount.source.str()), "", attributes, mount.source,
                    idmap_namespace);
}

void attach(int tree, int place, const Path& name) {
    check(place, "open", name.str());
    check(move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH), "mount",
          name.str());
}

void attach_in(int tree, int parent, const Path& target) {
    check(move_mount(tree, "", parent, std::string(target.name()).c_str(), MOVE_MOUNT_F_EMPTY_PATH), "mount",
          target.str());
}

void make_read_only(int mount, const Path& name) {
    mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
    check(mount_setattr(mount, "", AT_EMPTY_PATH, &change, sizeof change), "make read-only", name.str());
}

bool has_submounts(int tree, const Path& name) {
    if (const auto answer = lists_a_submount(tree)) return *answer;
    const auto id = mount_id(tree, STATX_MNT_ID);
    const auto table = id ? read_file(AT_FDCWD, "/proc/self/mountinfo") : std::nullopt;
    if (!table) throw SystemError("look for mounts below", errno, name.str());
    constexpr size_t parent_field = 1;
    return any_of(split(*table, '\n'), [&](std::string_view line) {
        return parse_unsigned(split(line, ' ').at(parent_field)) == id;
    });
}

void enter_root(int root) {
    make_read_only(root, Path());
    // This stacks the old root on the new one, so it needs no folder, and can be dropped at once.
    check(fchdir(root), "enter the new root");
    check(syscall(SYS_pivot_root, ".", "."), Step::pivot_root);
    check(umount2(".", MNT_DETACH), "detach the host's root");
    check(chdir("/"), "enter the new root");
}

}  // namespace agentbox
