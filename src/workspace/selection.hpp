#pragma once

#include <vector>

#include "workspace/change.hpp"

namespace agentbox {

/// Paths that stay behind, each with its gravest concern.
using Holds = std::map<std::string, Concern>;

/// The changes that a request comes to.
struct Selection {
    Changes chosen;
    /// Asked for but held back for a concern of their own. What only waits for one of these is not listed.
    Holds held;

    /// Whether something that was asked for can never be had.
    bool lacks_content() const;
};

/// All changes, or those at and below `named`, with the new folders that they need. A hold is lifted only
/// for a path that is itself named, and for held history by naming its ".git". Throws for a name that matches
/// no change.
Selection select(const Changes& changes, const std::vector<std::string>& named = {});

/// Removes the change at `path`, those below it, and the removal of each folder above it. False if there are
/// none.
bool leave_aside(Changes& changes, const std::string& path);
/// `changes` with each of these left aside. Throws for one that matches no change.
Changes without(Changes changes, const std::vector<std::string>& excluded);

/// The same paths with every hold lifted, for a person to look at.
Changes select_for_viewing(const Changes& changes, const std::vector<std::string>& named);

/// A few lines that name what was held back.
std::vector<std::string> describe_holds(const Holds& held);

}  // namespace agentbox
