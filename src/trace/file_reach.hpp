#pragma once

#include "plan/inside_files.hpp"

namespace agentbox {

/// How far a command gets with one path, in the order in which the kernel would stop it.
enum class Reach {
    absent,
    another_file,  ///< something is there, but not the host's file
    masked,
    walled_off,  ///< by a mount's flags or by Landlock
    not_permitted,
    reached,
};

/// Whether `inside` would lead a command under `plan` to the host's file `host_path`, which holds no symlink,
/// and let it use that. Permissions are judged for reading only.
Reach reach(const Plan& plan, const Host& host, const std::string& inside, const Path& host_path, Use use);

}  // namespace agentbox
