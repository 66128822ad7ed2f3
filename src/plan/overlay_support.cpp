#include "plan/overlay_support.hpp"

#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view idmapped_types[] = {"ext4", "xfs", "btrfs", "f2fs"};
constexpr std::string_view other_lower_types[] = {"tmpfs", "zfs", "nfs", "nfs4", "overlay"};

Path unescaped(std::string_view point) {
    return Path(replaced(replaced(replaced(replaced(point, "\\040", " "), "\\011", "\t"), "\\012", "\n"),
                         "\\134", "\\"));
}

}  // namespace

OverlaySupport::OverlaySupport(const Draft& draft) : draft_(draft) {
    const std::string table =
        draft.files.read_large(resolve(draft.files, "/proc/self/mounts").path).value_or("");
    for (const std::string_view line : split(table, '\n')) {
        const auto fields = split(line, ' ');
        if (fields.size() > 2) mounts_.push_back({unescaped(fields[1]), std::string(fields[2])});
    }
}

const OverlaySupport::HostMount* OverlaySupport::mount_of(const Path& path) const {
    const HostMount* deepest = nullptr;
    for (const HostMount& mount : mounts_) {
        if (mount.point.contains(path) && (deepest == nullptr || deepest->point.contains(mount.point)))
            deepest = &mount;
    }
    return deepest;
}

bool OverlaySupport::has_submount(const Path& folder) const {
    return any_of(mounts_, [&](const HostMount& mount) {
        return mount.point != folder && folder.contains(mount.point);
    });
}

bool OverlaySupport::can_idmap(const Path& folder) const {
    const HostMount* mount = mount_of(folder);
    if (mount == nullptr || has_submount(folder)) return false;
    // The workspace is idmapped in any case.
    return contains(idmapped_types, mount->type) ||
           (draft_.workspace && mount == mount_of(*draft_.workspace));
}

bool OverlaySupport::can_overlay(const Resolved& folder) const {
    // Inside another sandbox a cache is an overlay already, and the kernel stacks only two.
    if (!draft_.plan.abilities.has_namespaces || !draft_.host.overlay_works || draft_.host.is_nested)
        return false;
    const HostMount* mount = mount_of(folder.path);
    if (mount == nullptr || has_submount(folder.path)) return false;
    if (!contains(idmapped_types, mount->type) && !contains(other_lower_types, mount->type)) return false;
    const std::optional<Owner> acting = draft_.acting_owner(folder.info);
    // Copying up keeps a file's owner and group, and the sandbox has only one of each.
    return folder.info.owner == acting.value_or(draft_.host.caller) && (!acting || can_idmap(folder.path));
}

}  // namespace agentbox
