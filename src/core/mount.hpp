#pragma once

#include <sys/types.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "core/base/path.hpp"

namespace agentbox {

struct Owner {
    uid_t uid = 0;
    gid_t gid = 0;
    bool operator==(const Owner&) const = default;
};

/// Fixed places inside a sandbox that has mounts.
namespace inside {
constexpr const char* workspace = "/workspace";
constexpr const char* own = "/agentbox";
constexpr const char* home = "/agentbox/home";
constexpr const char* git_settings = "/agentbox/git";
constexpr const char* private_configs = "/agentbox/config";
}  // namespace inside

struct Access {
    bool write = false;
    bool execute = false;
};

enum class MountKind {
    bind,     ///< the host's `source`, with its submounts
    device,   ///< the host's device node `source`
    overlay,  ///< the host's `source`, with writes going to scratch
    copy,     ///< a copy of the host's `source` on scratch
    scratch,  ///< an empty folder on scratch
    proc,
    devpts,
    file,     ///< a file that holds `content`
    symlink,  ///< to `content`
    mask,  ///< covers `target`: empty and read-only, or if writable with a private file that holds `content`
    divert,   ///< covers `target` with a symlink to `content`
    shadow,   ///< covers the folder `target` with a private copy of itself
    protect,  ///< makes `target` read-only
    pin,      ///< keeps `target` from being renamed or removed
    alias,    ///< shows `source`, a path inside, at `target` too
};

/// One step of building the sandbox's root. No path in it leads through a symlink.
struct Mount {
    MountKind kind;
    Path target;
    Path source;
    std::string content;
    Access access;
    bool is_folder = true;
    bool is_system = false;       ///< `source` lies where no sandbox's files could redirect it
    bool make_target = true;      ///< false where that would create a file on the host
    bool optional = false;        ///< skipped where its source is closed, or its target missing or taken
    bool in_place = false;        ///< a mask that replaces the file in an overlay or copy, with no mount
    std::optional<Owner> act_as;  ///< for a root caller: whose files under `source` count as the sandbox's
    std::string reason;           ///< the rule behind it, for messages

    bool is_cover() const { return kind >= MountKind::mask && kind <= MountKind::pin; }
    bool shows_host_files() const {
        return kind == MountKind::bind || kind == MountKind::overlay || kind == MountKind::copy;
    }
};

/// Such a bind names the root's folder in `content`. There may be thousands, so init opens that folder once
/// and cuts them from it.
inline bool is_part_of_root(const Mount& mount) {
    return mount.kind == MountKind::bind && !mount.content.empty();
}

/// The bind that the parts are cut from, if there are any. It is not itself shown.
inline std::optional<Mount> whole_root(const std::vector<Mount>& mounts) {
    const auto part = std::ranges::find_if(mounts, is_part_of_root);
    if (part == mounts.end()) return std::nullopt;
    return Mount{.kind = MountKind::bind,
                 .source = Path(part->content),
                 .access = part->access,
                 .act_as = part->act_as};
}

/// Where on the scratch space init keeps what is private of `mounts[index]`.
inline std::string scratch_name(size_t index) {
    return "mount-" + std::to_string(index);
}

}  // namespace agentbox
