#include "core/late_covers.hpp"

#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "core/base/error.hpp"
#include "core/base/strings.hpp"
#include "core/ids.hpp"
#include "core/mount_calls.hpp"
#include "core/tree_builder.hpp"

namespace agentbox {
namespace {

Fd open_place(const Mount& cover) {
    Fd place = open_without_symlinks(AT_FDCWD, cover.target.str(), O_PATH | O_NOFOLLOW);
    if (!place && errno != ENOENT && errno != ESTALE) throw SystemError("cover", errno, cover.target.str());
    return place;
}

bool is_mount_root(const Fd& place) {
    struct statx status {};
    check(statx(place.get(), "", AT_EMPTY_PATH, 0, &status), "inspect a file to cover");
    return (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/// Before Linux 6.15 only an attached mount can be bound, so these are made in a namespace of their own.
std::vector<Fd> make_trees(const std::vector<Mount>& covers) {
    check(unshare(CLONE_NEWNS), "create a namespace");
    const Fd store = new_filesystem("tmpfs", {{"mode", "755"}}, attributes_for({.write = true}));
    attach(store.get(), open_at(AT_FDCWD, "/dev", O_PATH).get(), Path("/dev"));
    TreeBuilder builder(store.get());
    std::vector<Fd> trees;
    for (const Mount& cover : covers) {
        const Path name(std::to_string(trees.size()));
        Fd& tree = trees.emplace_back();
        if (cover.kind == MountKind::divert) {
            builder.make_symlink({.target = name, .content = cover.content});
        } else if (cover.kind == MountKind::mask && cover.is_folder) {
            builder.make_place(name, true, 0555);
        } else if (cover.kind == MountKind::mask) {
            builder.make_file(name, cover.content);
        } else {
            continue;
        }
        const Fd made = open_at(store.get(), std::string(name.name()), O_PATH | O_NOFOLLOW);
        tree = clone_tree(made.get(), attributes_for({}), cover.target);
    }
    return trees;
}

Covered enter_and_cover(int mount_namespace, const Identity& identity, const std::vector<Mount>& covers,
                        const std::vector<Path>& outdated, const std::vector<Path>& lifted) {
    constexpr std::string_view step = "enter the sandbox";
    const Fd user_namespace(check(ioctl(mount_namespace, NS_GET_USERNS), step));
    check(setns(user_namespace.get(), CLONE_NEWUSER), step);
    if (identity.is_other_user) switch_to_sandbox_user(identity);
    umask(0);
    check(setns(mount_namespace, CLONE_NEWNS), step);
    std::vector<Fd> trees = make_trees(covers);
    check(setns(mount_namespace, CLONE_NEWNS), step);

    for (const Path& path : lifted) {
        // By the folder's descriptor, so that no symlink can send this to another cover.
        const Fd folder = open_without_symlinks(AT_FDCWD, path.parent().str(), O_PATH | O_DIRECTORY);
        for (bool has_more = fchdir(folder.get()) == 0; has_more;)
            has_more = umount2(std::string(path.name()).c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0;
    }
    Covered outcome = Covered::all;
    for (size_t i = 0; i < covers.size(); ++i) {
        try {
            const Fd place = open_place(covers[i]);
            if (!place) outcome = std::max(outcome, Covered::all_that_show);
            if (!place || (is_mount_root(place) && !contains(outdated, covers[i].target))) continue;
            if (!trees[i]) trees[i] = clone_tree(place.get(), MOUNT_ATTR_RDONLY, covers[i].target);
            attach(trees[i].get(), place.get(), covers[i].target);
        } catch (const SystemError& error) {
            // The host may have replaced the file once more since we opened it.
            outcome = std::max(outcome, error.code == ENOENT ? Covered::all_that_show : Covered::not_all);
        }
    }
    return outcome;
}

}  // namespace

Covered lay_late_covers(int mount_namespace, const Identity& identity, const std::vector<Mount>& covers,
                        const std::vector<Path>& outdated, const std::vector<Path>& lifted) {
    const pid_t child = fork();
    if (child == 0) {
        try {
            _exit(static_cast<int>(enter_and_cover(mount_namespace, identity, covers, outdated, lifted)));
        } catch (const std::exception&) {
            _exit(static_cast<int>(Covered::not_all));
        }
    }
    int status = 0;
    const bool has_exited =
        child > 0 && retry_on_eintr([&] { return waitpid(child, &status, 0); }) == child && WIFEXITED(status);
    return has_exited ? static_cast<Covered>(WEXITSTATUS(status)) : Covered::not_all;
}

}  // namespace agentbox
