#pragma once

#include <set>

#include "plan/plan.hpp"

namespace agentbox {

/// What earlier runs found to be the user's own doing in a folder. A sandbox can run `git init` and
/// `git add` too, so what git says now cannot alone widen what is shown.
///
/// The file is named after the folder's inode, and holds fields that each end in a NUL: "agentbox project 1",
/// "repository INODE", "tracked PATH" for each file, "index STAMP", and "checked PATH" for each file.
struct ProjectRecord {
    ProjectRecord(const Host& host, const Path& folder);

    /// Whether any sandbox has been shown `folder`, or one above it, in a way that could change it.
    static bool has_met_sandbox(const Host& host, const Path& folder);
    /// Has the supervisor write it, unless it is as it was read.
    void save(Plan& plan) const;

    Path path;
    std::optional<std::string> stored;
    ino_t repository = 0;           ///< of its .git
    std::set<std::string> tracked;  ///< files with a secret's name
    /// The files that were looked up in git's index while it had this change_stamp. A large one is slow to
    /// read.
    std::set<std::string> checked;
    std::string index;
};

}  // namespace agentbox
