#include "core/root.hpp"

#include <sys/mount.h>
#include <sys/xattr.h>

#include <span>

#include "core/base/error.hpp"
#include "core/base/strings.hpp"
#include "core/copy_tree.hpp"
#include "core/mount_calls.hpp"
#include "core/private_files.hpp"

namespace agentbox {
namespace {

using protocol::Role;

constexpr Access anything{.write = true, .execute = true};
constexpr mode_t shared_folder = 01777;

struct stat status_of(int descriptor, const Path& name) {
    struct stat status {};
    check(fstat(descriptor, &status), "inspect", name.str());
    return status;
}

/// Only the kernel knows, because groups and ACLs count. Throws unless the device is optional.
bool can_use_device(const Mount& mount, int node, const Identity& identity) {
    const auto allows = [&](int use) { return faccessat(node, "", use, AT_EMPTY_PATH | AT_EACCESS) == 0; };
    if (allows(R_OK) || allows(W_OK)) return true;
    if (mount.optional) return false;
    if (!identity.is_other_user)
        fail("{}: you may not open {}; join the group that owns it", mount.reason, mount.source);
    fail(
        "{0}: root's sandbox runs as host uid {2}, which may not open {1}; "
        "allow it with 'setfacl -m u:{2}:rw {1}', or run as a user in the group that owns it",
        mount.reason, mount.source, identity.outside.uid);
}

/// These end the spec. The masks of /proc, which hide nothing of the host's, come in their place.
bool goes_on_top(const Mount& mount) {
    return mount.kind == MountKind::alias || (mount.is_cover() && !Path("/proc").contains(mount.target));
}

std::vector<MountOption> scratch_options(const Spec& spec) {
    // A tmpfs with no limit keeps no count, and the memory limit needs one. Our own few inodes come on top.
    constexpr uint64_t unlimited = uint64_t{1} << 50;
    const auto& disk = spec.limits.wanted.disk;
    const auto& inodes = spec.limits.inodes;
    return {{"mode", "700"},
            {"size", std::to_string(disk ? disk->count : unlimited)},
            {"nr_inodes", std::to_string(inodes ? *inodes + 2 * spec.mounts.size() : unlimited >> 10)}};
}

}  // namespace

Root::Root(const Spec& spec) : spec_(spec) {
    for (const Mount& mount : spec_.mounts) {
        const bool is_from_host =
            (mount.shows_host_files() && !is_part_of_root(mount)) || mount.kind == MountKind::device;
        try {
            sources_.push_back(is_from_host && !mount.act_as ? clone_source(mount) : Fd());
        } catch (const SystemError& error) {
            if (!mount.optional || error.code != EACCES) throw;
            sources_.emplace_back();
        }
    }
    if (const auto root = whole_root(spec_.mounts); root && !root->act_as)
        parts_.take_whole(clone_source(*root));
}

void Root::take_idmapped(std::vector<Fd> trees) {
    auto tree = trees.begin();
    for (size_t i = 0; i < spec_.mounts.size() && tree != trees.end(); ++i) {
        if (spec_.mounts[i].act_as && !is_part_of_root(spec_.mounts[i])) sources_[i] = std::move(*tree++);
    }
    if (tree != trees.end()) parts_.take_whole(std::move(*tree));
}

void Root::build(Handover& handover, const std::function<std::vector<Fd>()>& wait_for_idmapped_trees) {
    handover_ = &handover;
    // One tmpfs holds all that is writable, so that one size limits it. Before Linux 6.15 only attached
    // mounts can be bound or layered; it goes over our copy of /dev, which nothing needs any more.
    const Path stage("/dev");
    scratch_ = new_filesystem("tmpfs", scratch_options(spec_), attributes_for(anything));
    attach(scratch_.get(), open_at(AT_FDCWD, stage.str(), O_PATH).get(), stage);
    hand_over_folder(Role::scratch, scratch_.get());
    root_ = new_filesystem("tmpfs", {{"mode", "755"}}, attributes_for({.write = true}));
    attach(root_.get(), new_scratch_folder("root", S_IRWXU).get(), Path());

    TreeBuilder builder(root_.get());
    const auto first_on_top = std::ranges::find_if(spec_.mounts, goes_on_top);
    bool has_trees = false;
    const auto need_trees = [&] {
        if (!std::exchange(has_trees, true)) take_idmapped(wait_for_idmapped_trees());
    };
    for (auto mount = spec_.mounts.begin(); mount != first_on_top; ++mount) {
        if (mount->act_as) need_trees();
        run(*mount, std::move(sources_[mount - spec_.mounts.begin()]), builder);
    }
    need_trees();
    join_hard_links(root_.get(), spec_.hard_links);
    for (const Mount& mount : std::span(first_on_top, spec_.mounts.end())) run(mount, Fd(), builder);
}

void Root::run(const Mount& mount, Fd source, TreeBuilder& builder) {
    Fd tree;
    switch (mount.kind) {
        case MountKind::file:
            return builder.make_file(mount.target, mount.content, mount.access.write ? 0644 : 0444);
        case MountKind::symlink: return builder.make_symlink(mount);
        case MountKind::mask:
        case MountKind::divert:
        case MountKind::shadow:
        case MountKind::protect:
        case MountKind::pin: return cover(mount);
        case MountKind::bind:
        case MountKind::device:
            if (is_part_of_root(mount)) source = parts_.cut(mount, scratch_.get());
            if (!source && mount.optional) return;
            if (mount.kind == MountKind::device && !mount.is_system &&
                !can_use_device(mount, source.get(), spec_.identity))
                return;
            tree = std::move(source);
            break;
        case MountKind::overlay: tree = make_overlay(mount, source); break;
        case MountKind::copy: tree = make_copy(mount, source); break;
        case MountKind::scratch: tree = make_scratch(mount); break;
        case MountKind::alias: tree = clone_tree(open_inside(mount.source).get(), 0, mount.target); break;
        case MountKind::proc:
            // hidepid hides init, which the command may not trace.
            tree = new_filesystem("proc", {{"hidepid", "ptraceable"}}, attributes_for(mount.access),
                                  Step::mount_proc);
            break;
        case MountKind::devpts:
            // Terminals come from one pool for the whole machine.
            tree = new_filesystem("devpts", {{"ptmxmode", "666"}, {"mode", "620"}, {"max", "128"}},
                                  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
            break;
    }
    if (mount.make_target) {
        attach_in(tree.get(), builder.make_place(mount.target, mount.is_folder), mount.target);
    } else {
        attach_in(tree.get(), check(builder.parent_of(mount.target), "find", mount.target.str()),
                  mount.target);
    }
    if (mount.target == spec_.workspace) hand_over_folder(Role::workspace, tree.get());
    if (mount.target == Path(inside::home)) hand_over_folder(Role::home, tree.get());
}

std::string Root::scratch_name_of(const Mount& mount) const {
    return scratch_name(&mount - spec_.mounts.data());
}

Fd Root::new_scratch_folder(const std::string& name, mode_t mode) {
    check(mkdirat(scratch_.get(), name.c_str(), mode), "create a scratch folder");
    return Fd(
        check(open_at(scratch_.get(), name, O_RDONLY | O_DIRECTORY).release(), "open a scratch folder"));
}

Fd Root::make_scratch(const Mount& mount) {
    const bool is_workspace = mount.target == spec_.workspace;
    const Fd folder = new_scratch_folder(
        scratch_name_of(mount), is_workspace || mount.target == Path(inside::home) ? S_IRWXU : shared_folder);
    if (is_workspace) hand_over_folder(Role::workspace_writes, folder.get());
    if (mount.target == Path("/tmp")) hand_over_folder(Role::tmp, folder.get());
    return clone_tree(folder.get(), attributes_for(mount.access), mount.target);
}

Fd Root::make_overlay(const Mount& mount, const Fd& lower) {
    // Short relative names keep the host's path, with its commas and colons, out of the options.
    const Fd layers = new_scratch_folder(scratch_name_of(mount), S_IRWXU);
    check(fchdir(layers.get()), "enter a scratch folder");
    TreeBuilder builder(layers.get());
    attach_in(lower.get(), builder.make_place(Path("lower"), true), Path("lower"));
    // An overlay would show what lies under them. The kernel refuses that, unless root has cloned the tree.
    if (mount.act_as && has_submounts(lower.get(), mount.source))
        throw SystemError(Step::mount_overlay, EINVAL);
    // The overlay's top folder takes its mode from the upper layer.
    builder.make_place(Path("upper"), true,
                       (status_of(lower.get(), mount.source).st_mode & ACCESSPERMS) | S_IRWXU);
    builder.make_place(Path("work"), true);
    // Before Linux 6.6 tmpfs has no user xattrs. The overlay would mount, then fail `rm -r` with EIO.
    check(setxattr("work", "user.probe", "", 0, 0), Step::mount_overlay);
    // No xino: with it each new folder is opaque, and would hide one that the host makes under that name.
    // It also sets the top bit of each inode number, and JavaScript then rounds different files to one
    // number.
    Fd overlay = new_filesystem(
        "overlay", {{"lowerdir", "lower"}, {"upperdir", "upper"}, {"workdir", "work"}, {"userxattr"}},
        attributes_for(mount.access), Step::mount_overlay);
    if (mount.target == spec_.workspace) hand_over_folder(Role::workspace_writes, layers.get(), "upper");
    handover_->emplace_back(Role::overlay_context,
                            check(fspick(overlay.get(), "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC),
                                  "keep a handle to", mount.target.str()));
    handover_->emplace_back(Role::overlay_top, check(fcntl(overlay.get(), F_DUPFD_CLOEXEC, 0),
                                                     "keep a handle to", mount.target.str()));
    return overlay;
}

Fd Root::make_copy(const Mount& mount, const Fd& original) {
    std::set<Path> masked;
    for (const Mount& other : spec_.mounts) {
        if (other.kind == MountKind::mask) masked.insert(other.source);
    }
    const Fd from = open_at(original.get(), ".", O_RDONLY | O_DIRECTORY);
    check(from.get(), "read", mount.source.str());
    const Fd copy = new_scratch_folder(scratch_name_of(mount),
                                       (status_of(from.get(), mount.source).st_mode & ACCESSPERMS) | S_IRWXU);
    copy_tree(from.get(), copy.get(), mount.source, masked);
    if (mount.target == spec_.workspace) hand_over_folder(Role::workspace_writes, copy.get());
    return clone_tree(copy.get(), attributes_for(mount.access), mount.target);
}

void Root::cover(const Mount& mount) {
    if (any_of(masked_in_place_, [&](const Path& folder) { return folder.contains(mount.target); })) return;
    if (mount.in_place && mask_in_place(root_.get(), mount)) return;
    const Fd place = open_inside(mount.target);
    // A folder that is closed even to us, as root's home is to the sandbox's user, loses nothing by a mask.
    if (!place && errno == EACCES && mount.kind == MountKind::mask && !mount.target.parent().is_root()) {
        cover({.kind = MountKind::mask, .target = mount.target.parent()});
        masked_in_place_.push_back(mount.target.parent());
        return;
    }
    // What the sandbox's user cannot reach now, it might after a chmod, so only "missing" is excused.
    if (!place && mount.optional && errno == ENOENT) return;
    check(place.get(), mount.kind == MountKind::mask ? "hide" : "protect", mount.target.str());
    attach(make_cover(mount, place).get(), place.get(), mount.target);
}

Fd Root::make_cover(const Mount& mount, const Fd& place) {
    switch (mount.kind) {
        case MountKind::mask: return make_mask(mount, status_of(place.get(), mount.target));
        case MountKind::shadow: return make_copy(mount, place);
        case MountKind::divert: {
            const std::string name = scratch_name_of(mount);
            check(symlinkat(mount.content.c_str(), scratch_.get(), name.c_str()), "protect",
                  mount.target.str());
            const Fd link = open_at(scratch_.get(), name, O_PATH | O_NOFOLLOW);
            return clone_tree(link.get(), attributes_for({}), mount.target);
        }
        default:  // a mount point can be neither renamed nor removed
            return clone_tree(place.get(), mount.kind == MountKind::protect ? MOUNT_ATTR_RDONLY : 0,
                              mount.target);
    }
}

Fd Root::make_mask(const Mount& mount, const struct stat& original) {
    if (mount.access.write) {
        const std::string name = scratch_name_of(mount);
        if (!make_mask_file(scratch_.get(), name, mount, original))
            throw SystemError("hide", errno, mount.target.str());
        const Fd file = open_at(scratch_.get(), name, O_PATH);
        return clone_tree(file.get(), attributes_for(mount.access), mount.target);
    }
    const bool is_folder = S_ISDIR(original.st_mode);
    Fd& blank = is_folder ? blank_folder_ : blank_file_;
    if (!blank) {
        blank = is_folder ? new_scratch_folder("empty", 0555)
                          : open_at(scratch_.get(), "blank", O_RDONLY | O_CREAT, 0444);
    }
    return clone_tree(blank.get(), attributes_for({}), mount.target);
}

Fd Root::open_inside(const Path& path) const {
    return open_without_symlinks(root_.get(), std::string(path.below(Path())), O_PATH | O_NOFOLLOW);
}

void Root::hand_over_folder(Role role, int folder, const char* name) {
    Fd readable = open_at(folder, name, O_RDONLY | O_DIRECTORY);
    check(readable.get(), "read", role == Role::workspace ? spec_.workspace.str() : "a scratch folder");
    handover_->emplace_back(role, std::move(readable));
}

}  // namespace agentbox
