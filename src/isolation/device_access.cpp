#include "isolation/device_access.hpp"

#include "sys/error.hpp"

namespace agentbox {

bool can_use_device(const Mount& mount, int node, const Identity& identity) {
    const auto allows = [&](int use) { return faccessat(node, "", use, AT_EMPTY_PATH | AT_EACCESS) == 0; };
    if (allows(R_OK) || allows(W_OK)) return true;
    if (mount.optional) return false;
    if (!identity.is_stand_in)
        fail("{}: you may not open {}; join the group that owns it", mount.reason, mount.source);
    fail(
        "{0}: root's sandbox runs as host uid {2}, which may not open {1}; "
        "allow it with 'setfacl -m u:{2}:rw {1}', or run as a user in the group that owns it",
        mount.reason, mount.source, identity.outside.uid);
}

}  // namespace agentbox
