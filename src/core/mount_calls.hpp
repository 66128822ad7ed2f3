#pragma once

// Linux's descriptor-based mount calls. A mount is made detached, given its flags, and only then attached,
// so no path is looked up twice and no flag is ever missing.

#include <initializer_list>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

struct MountOption {
    const char* name;
    std::string value;  ///< empty for a flag
};

/// nosuid and nodev, with read-only and noexec as `access` leaves them.
uint64_t attributes_for(Access access);

/// So that nothing we mount reaches the host, nor the other way round.
void make_mounts_private();
Fd new_filesystem(const char* type, const std::vector<MountOption>& options, uint64_t attributes,
                  Step step = Step::other);
/// A private copy of the mounts at and below `place`. Attributes are only added, which locked flags permit.
Fd clone_tree(int place, uint64_t attributes, const Path& name);
/// The detached tree for a mount's `source` on the host.
Fd clone_source(const Mount& mount, int idmap_namespace = -1);
void attach(int tree, int place, const Path& name);
/// Onto the last component of `target` in `parent`, which is not followed if it is a symlink.
void attach_in(int tree, int parent, const Path& target);
void make_read_only(int mount, const Path& name);
/// Of a tree that is attached.
bool has_submounts(int tree, const Path& name);

/// Makes `root` read-only, moves into it, and lets go of the host's.
void enter_root(int root);

}  // namespace agentbox
