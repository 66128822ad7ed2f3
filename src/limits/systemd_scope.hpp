#pragma once

#include <sys/types.h>

#include <string>

namespace agentbox {

// Root asks the system's systemd, and anyone else their own.

bool can_reach_systemd();
/// Asks it to move a process into a new scope whose cgroup is delegated to us. False if it refuses.
bool request_systemd_scope(const std::string& unit, const std::string& slice, pid_t process);

}  // namespace agentbox
