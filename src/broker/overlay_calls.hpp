#pragma once

// Renames and hard links, which an unprivileged overlay gets wrong for what comes from its lower layer. Init
// prepares the files and lets the call go on, so a lie or a race can only change which of the command's own
// files is prepared.

#include "broker/call_listener.hpp"
#include "broker/folder_rebuild.hpp"

namespace agentbox {

bool is_rename(int call_number);
bool is_link(int call_number);

struct RenameNeeds {
    std::vector<FolderRebuild> rebuilds;  ///< none, the source, or both sides of an exchange
    CallVerdict verdict;                  ///< once they are done
};
RenameNeeds needs_of_rename(const seccomp_notif& call);

/// Sees to it that both names will show the same inode number.
CallVerdict prepare_link(const seccomp_notif& call);

}  // namespace agentbox
