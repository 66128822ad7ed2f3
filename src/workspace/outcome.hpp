#pragma once

#include "workspace/apply.hpp"
#include "workspace/selection.hpp"

namespace agentbox {

/// Paths start at the top of the workspace.
struct ApplyRequest {
    std::vector<std::string> named;  ///< empty for all
    std::vector<std::string> excluded;
    std::vector<std::string> unreviewed;  ///< see Reviewed
};

struct ApplyOutcome {
    Path workspace;
    Selection selection;
    std::vector<Conflict> conflicts;  ///< if there are any, nothing was applied
    std::vector<std::string> merged;
    std::vector<std::string> passed_over;
    std::vector<std::string> parted;   ///< files with other hard links, which keep the old content
    std::vector<std::string> history;  ///< lines that say why some is held
};

/// Lines that name the conflicts, or else what was held back and how to get it.
std::vector<std::string> describe_outcome(const ApplyOutcome& outcome, const std::string& id);

/// The first of them, and how many follow.
std::string first_of(const std::vector<std::string>& paths);

}  // namespace agentbox
