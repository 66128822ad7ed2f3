#include "plan/root.hpp"

#include <set>

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "plan/stored_image.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t most_parts = 20'000;  // the kernel allows 100,000 mounts, and the host's count at first
constexpr const char* usual_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

Path vetted_folder(Draft& draft) {
    const std::string& written = draft.policy.filesystem.rootfs;
    const Resolved folder = resolve(draft.files, draft.expand(written).str());
    if (!folder.is_folder()) {
        fail("--rootfs: {} is not a folder that can be reached; {}", folder.path,
             folder.exists() ? "for an archive use 'agentbox image import'" : "correct the path");
    }
    if (draft.took_workspace_link(folder)) {
        fail("--rootfs: {} goes through a symlink in the workspace; if you mean {}, name it directly",
             written, folder.path);
    }
    if (draft.files.is_closed(folder.path) || draft.files.list(folder.path).empty())
        fail("--rootfs: {} is empty or cannot be listed; name a folder that holds programs", folder.path);
    if (draft.sensitive.is_own_state(folder.path))
        fail("--rootfs: {} is agentbox's own state; name an image with --image", folder.path);
    if (is_kernel_path(folder.path))
        fail("--rootfs: {} is part of the kernel; name a folder that holds programs", folder.path);
    if (const auto objection = draft.sensitive.objection_to_all_of(folder.path);
        objection && !draft.policy.filesystem.allow_sensitive) {
        fail("--rootfs: {} {}; add --allow-sensitive if you mean it", folder.path, *objection);
    }
    draft.granted.push_back(folder.path);
    draft.unwritable.push_back(folder.path);  // it may lie in a writable workspace
    return folder.path;
}

/// A cover protects the root inside a writable folder. Nothing could if it were that folder.
void refuse_writable(const Draft& draft) {
    for (const Mount& mount : draft.plan.mounts) {
        if (mount.kind == MountKind::bind && mount.access.write && mount.source == *draft.root) {
            fail("--rootfs: {} is also writable at {}; run from another folder, or grant only a part of it",
                 mount.source, mount.target);
        }
    }
}

/// Adds the root's files around the places that the plan has taken.
class Filler {
public:
    explicit Filler(Draft& draft) : draft_(draft), root_(draft.files, *draft.root) {
        for (const char* place : {"/proc", "/sys", "/dev", "/tmp", inside::own, inside::workspace})
            take(Path(place));
        for (const Mount& mount : draft.plan.mounts) take(mount.target);
        for (const Listener& listener : draft.plan.listeners) {
            if (listener.kind == Listener::Kind::unix_stream) take(Path(listener.address));
        }
        if (!is_system_folder(*draft.root)) act_as_ = draft.acting_owner(root_.info(Path()));
    }

    /// Fills our folder `place` from the root's `folder`. The two differ below a symlink of the root's.
    void fill(const Path& place, const Path& folder) {
        for (const DirEntry& entry : root_.list(folder)) {
            const Path target = place / entry.name;
            if (taken_.contains(target)) continue;
            if (around_taken_.contains(target)) {
                const Resolved found = resolve(root_, entry.name, folder);
                if (found.is_folder()) fill(target, found.path);
            } else if (place != folder) {
                add_link(target, (folder / entry.name).str());
            } else if (entry.kind == FileKind::symlink) {
                add_link(target, root_.link_target(target));
            } else if (entry.kind == FileKind::directory || entry.kind == FileKind::file) {
                add_part(target, entry.kind);
            }
            if (++entries_ > most_parts) {
                fail(
                    "the root has over {} entries beside the sandbox's own mounts, as in {}; "
                    "mount elsewhere, or move them into a subfolder",
                    most_parts, place);
            }
        }
    }

private:
    void take(const Path& place) {
        taken_.insert(place);
        for (Path up = place.parent(); !up.is_root(); up = up.parent()) around_taken_.insert(up);
    }

    void add_link(const Path& target, std::string content) {
        draft_.plan.mounts.push_back({.kind = MountKind::symlink,
                                      .target = target,
                                      .content = std::move(content),

                                      .optional = true});
    }

    void add_part(const Path& target, FileKind kind) {
        const std::string& image = draft_.policy.filesystem.image;
        draft_.plan.mounts.push_back({.kind = MountKind::bind,
                                      .target = target,
                                      .source = root_.on_host(target),
                                      .content = draft_.root->str(),
                                      .access = {.execute = true},
                                      .is_folder = kind == FileKind::directory,
                                      .optional = true,
                                      .act_as = act_as_,
                                      .reason = image.empty() ? "--rootfs" : "--image " + image});
    }

    Draft& draft_;
    const FilesInRoot root_;
    std::set<Path> taken_;
    std::set<Path> around_taken_;
    std::optional<Owner> act_as_;
    size_t entries_ = 0;
};

}  // namespace

void choose_root(Draft& draft) {
    const FilesystemPolicy& filesystem = draft.policy.filesystem;
    if (filesystem.rootfs.empty() && filesystem.image.empty()) return;
    if (!filesystem.rootfs.empty() && !filesystem.image.empty())
        fail("--rootfs and --image both name the root; keep one, or clear a profile's with --set KEY=");
    if (!draft.plan.abilities.has_namespaces) {
        fail("{} needs mounts, and process isolation has none; use --isolation namespace",
             filesystem.image.empty() ? "--rootfs" : "--image");
    }
    if (filesystem.image.empty()) {
        draft.root = vetted_folder(draft);
    } else {
        StoredImage image = find_image(draft.files, draft.host.own, filesystem.image);
        draft.root = image.root;
        draft.image_environment = std::move(image.record.environment);
    }
    draft.image_environment.emplace("PATH", usual_path);
}

void fill_from_root(Draft& draft) {
    const Path& root = *draft.root;
    // The store is hidden anyway, and an image is known by its name, not by its place there.
    for (const Path& hidden : draft.hidden) {
        if (hidden.contains(root) && draft.policy.filesystem.image.empty())
            fail("--rootfs: {} lies in the hidden {}; narrow --hide, or move the root", root, hidden);
    }
    refuse_writable(draft);
    Filler(draft).fill(Path(), Path());
    std::erase_if(draft.plan.mounts, [&](const Mount& mount) {
        return is_part_of_root(mount) && any_of(draft.hidden, [&](const Path& hidden) {
                   return hidden.contains(mount.source) && !hidden.contains(root);
               });
    });
}

}  // namespace agentbox
