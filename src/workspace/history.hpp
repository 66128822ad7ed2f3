#pragma once

#include "workspace/apply.hpp"
#include "workspace/records.hpp"

namespace agentbox {

/// A file that is held must not come by way of a commit, a stash or the index. This holds all changes to each
/// git folder that would bring one, or that cannot be checked, and gives a few lines that name the commits.
///
/// Only the git folders that `asked` reaches into are checked.
std::vector<std::string> hold_history(Changes& changes, const Changes& asked, ContentSource& source,
                                      const RunSummary& run, const Tree& workspace, const Host& host);

/// Git believes these files about commits and packs without checking, and can do without them.
bool is_git_shortcut(std::string_view path);

}  // namespace agentbox
