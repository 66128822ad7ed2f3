#pragma once

#include <string>

#include "core/base/error.hpp"

namespace agentbox {

/// What to do about a failed step of set-up on this host, or nothing if we cannot tell.
std::string remedy_for(const SystemError& error);

/// Whether AppArmor keeps unconfined programs from using user namespaces, as on Ubuntu 24.04.
bool apparmor_restricts_namespaces();
bool has_apparmor();
bool has_selinux();

}  // namespace agentbox
