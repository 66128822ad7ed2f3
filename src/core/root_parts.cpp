#include "core/root_parts.hpp"

#include <sys/file.h>

#include "core/base/error.hpp"
#include "core/mount_calls.hpp"
#include "core/tree_builder.hpp"

namespace agentbox {
namespace {

/// The image store deletes no root that is locked.
Fd lock_against_deletion(int root, const Path& name) {
    Fd lock = open_at(root, ".", O_RDONLY | O_DIRECTORY);
    check(lock.get(), "read", name.str());
    if (flock(lock.get(), LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        fail("the root {} is locked by a program that is changing or removing it; try again", name);
    return lock;
}

}  // namespace

Fd RootParts::cut(const Mount& part, int scratch) {
    const Path folder(part.content);
    if (!std::exchange(is_staged_, true)) {
        // Before Linux 6.15 only an attached mount can be bound. The command never sees this place.
        const Path stage("whole-root");
        attach_in(whole_.get(), TreeBuilder(scratch).make_place(stage, true), stage);
        lock_ = lock_against_deletion(whole_.get(), folder);
    }
    const Fd place = open_without_symlinks(whole_.get(), std::string(part.source.below(folder)), O_PATH);
    if (!place && (errno == EACCES || errno == ENOENT)) return {};  // closed to us, or gone since planning
    return clone_tree(check(place.get(), "open", part.source.str()), 0, part.source);
}

}  // namespace agentbox
