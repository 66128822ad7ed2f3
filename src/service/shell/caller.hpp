#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "core/base/path.hpp"

namespace agentbox::service {

/// The program that runs one command after another through us, such as an agent.
struct Caller {
    pid_t pid = 0;
    std::string started;         ///< tells it from a later process with the same id
    std::optional<Path> folder;  ///< where it stands itself
    ino_t folder_inode = 0;      ///< which stays when a command renames or removes that
};

/// Our nearest ancestor that does not merely pass this one command on, as a wrapper script does.
/// `is_hook`: we stand in for an agent's shell, so a `sh -c` above us is the agent's way of calling us.
Caller find_caller(bool is_hook);
/// Empty if there is no such process.
std::string start_time_of(pid_t pid);

}  // namespace agentbox::service
