#include "core/base/capabilities.hpp"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "core/base/error.hpp"

namespace agentbox {
namespace {

using Capabilities = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

}  // namespace

bool holds_capability(int capability) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    Capabilities held{};
    check(syscall(SYS_capget, &header, held.data()), "read our capabilities");
    return (held.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

long shed_capabilities() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    const Capabilities none{};
    return syscall(SYS_capset, &header, none.data());  // the ambient set follows
}

}  // namespace agentbox
