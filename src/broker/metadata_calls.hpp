#pragma once

// chmod, chown and utimensat, which Landlock does not cover, carried out on a command's behalf.

#include <linux/seccomp.h>

#include "host/host.hpp"

namespace agentbox {

bool changes_metadata(int call_number);

/// Does what `thread` asked, if the file lies in one of `writable`. Returns an errno, or zero.
/// `memory` is its /proc/PID/mem.
int change_metadata(const seccomp_data& call, pid_t thread, int memory, const std::vector<Path>& writable);

}  // namespace agentbox
