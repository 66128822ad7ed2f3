#include "backends/guest/user_namespace.hpp"

#include <sched.h>

#include "core/base/error.hpp"

namespace agentbox::guest {

void enter_user_namespace(Owner id) {
    const Owner before{geteuid(), getegid()};
    check(unshare(CLONE_NEWUSER), "create a user namespace");
    // Linux's condition for the gid map. gVisor has no such file.
    try_write_file(AT_FDCWD, "/proc/self/setgroups", "deny");
    const auto map = [](const char* path, uint32_t inside, uint32_t outside) {
        if (!try_write_file(AT_FDCWD, path, fmt::format("{} {} 1", inside, outside)))
            throw SystemError(Step::map_ids, errno, path);
    };
    map("/proc/self/uid_map", id.uid, before.uid);
    map("/proc/self/gid_map", id.gid, before.gid);
}

}  // namespace agentbox::guest
