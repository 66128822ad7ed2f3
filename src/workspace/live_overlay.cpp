#include "workspace/live_overlay.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "host/acting_owner.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

constexpr const char* opaque_attribute = "user.overlay.opaque";

/// A mount below the view may be a folder of the host's that is granted for writing.
Fd open_in_same_mount(int top, const std::string& path) {
    const open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                       .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    return Fd(syscall(SYS_openat2, top, path.empty() ? "." : path.c_str(), &how, sizeof how));
}

}  // namespace

bool LiveOverlay::is_whiteout(const Entry& entry) {
    return entry.kind == NodeKind::character_device && entry.device == 0;
}

LiveOverlay::LiveOverlay(const Plan& plan, const Mount& mount, int view, int scratch)
    : view_(view),
      upper_(open_in_same_mount(scratch, scratch_name(&mount - plan.mounts.data()) + "/upper")),
      host_(open_without_symlinks(AT_FDCWD, mount.source.str(), O_PATH | O_DIRECTORY)),
      covered_(mount.target == plan.workspace.inside_path ? covered_in_workspace(plan)
                                                          : covered_below(plan, mount.target)),
      user_(plan.identity.outside) {
    check(upper_ ? host_.get() : -1, "follow the host's", mount.source.str());
}

bool LiveOverlay::is_covered(std::string path) const {
    for (; !path.empty(); path = relative::parent(path)) {
        if (covered_.contains(path)) return true;
    }
    return false;
}

bool LiveOverlay::has_cover_below(const std::string& folder) const {
    const auto first_below = covered_.lower_bound(folder + '/');
    return first_below != covered_.end() && relative::contains(folder, *first_below);
}

bool LiveOverlay::is_opaque(const std::string& folder) const {
    return upper().attribute(folder, opaque_attribute) == "y";
}

bool LiveOverlay::is_merged(const std::string& folder) const {
    // The overlay counts one link for a merged folder, and tmpfs at least two for its own.
    struct stat status {};
    return fstat(open_in_same_mount(view_, folder).get(), &status) == 0 && status.st_nlink == 1;
}

void LiveOverlay::forget(const std::string& path) const {
    // From outside its namespace a mount point could be removed, and the mount would go with it.
    if (is_covered(path) || has_cover_below(path) || !open_in_same_mount(view_, path)) return;
    const std::string name = relative::name(path);
    if (upper().inspect(path).is_folder()) {
        unlinkat(open_in_same_mount(upper_.get(), relative::parent(path)).get(), name.c_str(), AT_REMOVEDIR);
    } else if (unlinkat(open_in_same_mount(view_, relative::parent(path)).get(), name.c_str(), 0) == 0) {
        remove_whiteout(path);
    }
}

void LiveOverlay::remove_whiteout(const std::string& path) const {
    if (is_covered(path) || has_cover_below(path) || !is_whiteout(upper().inspect(path))) return;
    unlinkat(open_in_same_mount(upper_.get(), relative::parent(path)).get(), relative::name(path).c_str(), 0);
}

void LiveOverlay::make_transparent(const std::string& folder) const {
    if (is_covered(folder) || has_cover_below(folder)) return;
    fremovexattr(upper().open(folder, O_RDONLY | O_DIRECTORY).get(), opaque_attribute);
}

void LiveOverlay::renew_listing(const std::string& folder) const {
    const Fd place = open_in_same_mount(view_, folder);
    const std::string name = ".agentbox-" + random_name(8);
    const ActingOwner acting(user_);
    if (mknodat(place.get(), name.c_str(), S_IFREG, 0) == 0) unlinkat(place.get(), name.c_str(), 0);
}

}  // namespace agentbox
