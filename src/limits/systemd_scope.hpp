#pragma once

#include <string>

namespace agentbox {

/// Asks the user's systemd to move this process into a new scope whose cgroup is delegated to us.
/// False if there is no such systemd, or it refuses.
bool request_systemd_scope(const std::string& unit);

}  // namespace agentbox
