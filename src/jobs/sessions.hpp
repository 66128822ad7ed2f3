#pragma once

// gVisor has no subreapers and no list of a process's children. There a job is its reaper's session and all
// that descends from it. An orphan that has left the session is missed, and ends with the sandbox.

#include <sys/types.h>

namespace agentbox {

bool kernel_has_subreapers();
/// Spares the leader.
void signal_session(pid_t leader, int number);

}  // namespace agentbox
