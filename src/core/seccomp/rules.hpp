#pragma once

// The rules as data. src/seccomp/ has libseccomp compile them, for the usual cases during the build.

#include <seccomp.h>

#include <string_view>
#include <vector>

#include "core/seccomp/guard.hpp"

namespace agentbox::seccomp {

struct Rule {
    std::string_view calls;  ///< names, with spaces between
    uint32_t action;
    std::vector<scmp_arg_cmp> when;  ///< all must hold
};

/// Decides by the call's number alone. What it does not name gets ENOSYS.
std::vector<Rule> allowlist_rules();
/// The same for the socket proxy's thread, which has this id inside.
std::vector<Rule> socket_proxy_rules();
constexpr int socket_proxy_thread = 2;
/// Looks at arguments. What it does not match is left to the other filters.
std::vector<Rule> guard_rules(Guard guard);

}  // namespace agentbox::seccomp
