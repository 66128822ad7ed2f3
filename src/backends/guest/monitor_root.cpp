#include "backends/guest/monitor_root.hpp"

#include <sys/mount.h>

#include "backends/guest/terminals.hpp"
#include "core/base/error.hpp"
#include "core/mount_calls.hpp"
#include "core/tree_builder.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

using Kind = MonitorFile::Kind;

Fd open_source(const MonitorFile& file) {
    if (file.kind != Kind::host_file && file.kind != Kind::host_folder && file.kind != Kind::device)
        return {};
    return clone_source({.kind = file.kind == Kind::device ? MountKind::device : MountKind::bind,
                         .source = file.source,
                         .access = {.execute = true}});
}

Fd finish_guest_root(int root) {
    TreeBuilder builder(root);
    for (const char* own_to_kernel : {"/dev", "/proc", "/sys"}) builder.make_place(Path(own_to_kernel), true);
    make_read_only(root, Path());
    return clone_tree(root, 0, Path());
}

Fd new_proc(Access access) {
    return new_filesystem("proc", {{"hidepid", "ptraceable"}}, attributes_for(access), Step::mount_proc);
}

/// Host uid 0 needs no capability to write /proc/sys/kernel/core_pattern and its like.
void protect_machines_part(int proc) {
    const Fd folder = open_at(proc, ".", O_RDONLY | O_DIRECTORY);
    for (const DirEntry& entry : list_directory(check(folder.get(), "open", "/proc"))) {
        if (entry.kind == FileKind::symlink || parse_unsigned(entry.name)) continue;
        const Path name = Path("/proc") / entry.name;
        const Fd place = open_at(proc, entry.name, O_PATH);
        attach(clone_tree(place.get(), MOUNT_ATTR_RDONLY, name).get(), place.get(), name);
    }
}

}  // namespace

MonitorRoot::MonitorRoot(const GuestPlan& plan, const Identity& identity)
    : plan_(plan), could_write_proc_(plan_.monitor_is_root && identity.outside.uid == 0) {
    for (const MonitorFile& file : plan_.files) sources_.push_back(open_source(file));
}

Fd MonitorRoot::make_tree(const MonitorFile& file, Fd source) const {
    if (file.kind == Kind::scratch)
        return new_filesystem("tmpfs", {{"size", "1m"}, {"nr_inodes", "256"}},
                              attributes_for({.write = true}));
    // Ids are mapped by writing there.
    if (file.kind == Kind::proc) return new_proc({.write = plan_.monitor_is_root});
    return source;
}

void MonitorRoot::enter(int guest_root) {
    const Fd guest = finish_guest_root(guest_root);
    const Fd root = new_filesystem("tmpfs", {{"mode", "755"}}, attributes_for({.write = true}));
    const Path stage("/dev");  // as for the guest's root
    attach(root.get(), open_at(AT_FDCWD, stage.str(), O_PATH).get(), stage);

    TreeBuilder builder(root.get());
    const auto mount = [&](const Fd& tree, const Path& target, bool is_folder) {
        attach_in(tree.get(), builder.make_place(target, is_folder), target);
    };
    mount(guest, Path(monitor_paths::guest_root), true);
    // runsc serves files from a copy of this namespace, which the covers that come later must reach. That
    // copy belongs to another user namespace, so nothing propagates back.
    mount_attr shared{.propagation = MS_SHARED};
    check(mount_setattr(guest.get(), "", AT_RECURSIVE | AT_EMPTY_PATH, &shared, sizeof shared),
          "share the guest's mounts");
    mount(new_filesystem("devpts", {{"ptmxmode", "666"}, {"max", "128"}},
                         MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
          Path(terminals_folder), true);
    for (size_t i = 0; i < plan_.files.size(); ++i) {
        const MonitorFile& file = plan_.files[i];
        if (file.kind == Kind::made_up) {
            builder.make_file(file.target, file.content);
        } else if (file.kind == Kind::symlink) {
            builder.make_symlink({.target = file.target, .content = file.content});
        } else {
            mount(make_tree(file, std::move(sources_[i])), file.target,
                  file.kind != Kind::host_file && file.kind != Kind::device);
        }
    }
    if (could_write_proc_) {
        protect_machines_part(open_at(root.get(), "proc", O_PATH).get());
        // The kernel lets runsc mount a new one only where one shows whole, and no more writable than that.
        mount(new_proc({}), Path(monitor_paths::own) / "proc", true);
    }
    enter_root(root.get());
}

}  // namespace agentbox::guest
