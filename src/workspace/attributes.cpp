#include "workspace/attributes.hpp"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {

void carry_attributes(const Fd& original, const Fd& replacement, const std::string& path) {
    constexpr const char* acl = "system.posix_acl_access";
    // These vouch for the old content, or give it privileges.
    constexpr std::string_view voided[] = {"security.capability", "security.ima", "security.evm"};

    const std::string from = descriptor_path(check(original.get(), "open", path));
    const std::string to = descriptor_path(replacement.get());
    std::string names(XATTR_LIST_MAX, '\0');
    const ssize_t length = listxattr(from.c_str(), names.data(), names.size());
    if (length < 0 && errno == ENOTSUP) return;
    names.resize(check(length, "list the attributes of", path));

    const auto carry = [&](const std::string& name) {
        std::string value(XATTR_SIZE_MAX, '\0');
        const ssize_t size = getxattr(from.c_str(), name.c_str(), value.data(), value.size());
        if (size >= 0 && setxattr(to.c_str(), name.c_str(), value.data(), size, 0) == 0) return;
        // A label may not be ours to set. Without its ACL, though, a file would be open to its whole group.
        if (name == acl || (errno != EPERM && errno != EACCES && errno != ENOTSUP))
            throw SystemError("keep the attribute " + name + " of", errno, path);
    };
    const std::vector<std::string_view> found = split(names, '\0');
    for (const std::string_view name : found) {
        if (name != acl && !contains(voided, name)) carry(std::string(name));
    }
    // Last, since it can take away our right to write the others.
    if (contains(found, acl)) {
        carry(acl);
    } else if (removexattr(to.c_str(), acl) < 0 && errno != ENODATA && errno != ENOTSUP) {
        throw SystemError("remove the inherited ACL of", errno, path);
    }
}

}  // namespace agentbox
