#pragma once

#include "audit/code.hpp"
#include "plan/plan.hpp"

namespace agentbox::audit {

/// The folders of a sandbox that has been running, and so may differ from the host's. Negative if not held.
struct LiveFolders {
    int workspace = -1;
    int tmp = -1;
    int home = -1;
};

/// The SHA-256 of the file that `code` names for a command that starts in `folder`. Nothing if the command
/// could not read it, or we cannot from outside, or if it is over 16 MiB, or is a program but no script.
std::optional<std::string> hash_script(const Code& code, const Path& folder, const Plan& plan,
                                       const FileView& host, const std::optional<LiveFolders>& live);

}  // namespace agentbox::audit
