#pragma once

#include <functional>

#include "policy/changes.hpp"
#include "workspace/compare.hpp"
#include "workspace/content.hpp"
#include "workspace/text_parser.hpp"

namespace agentbox {

/// Opens the sandbox's version of a changed file. Throws.
using OpenChangedFile = std::function<Fd(const std::string& path)>;

/// The host folder that changes are bound for.
struct Destination {
    const Tree* tree = nullptr;  ///< null if there is none
    Path path;
    /// Where it lies in its project, so that ".git" and "hooks" are seen together. Empty for a workspace.
    std::string place_in_project;
    Excluded masked;
    bool had_masks = false;  ///< the command may have seen a placeholder, and so archives are searched
    /// Relative paths that the host executes because a setting or a symlink leads there.
    std::vector<std::string> also_executed;
    bool has_git_folder_elsewhere = false;  ///< see Tree::with_git_folder
    /// If not all fits, these files wait for the others. May be empty.
    std::function<bool(const std::string& path)> is_build_product;

    bool is_executed(const std::string& relative_path) const;
};

/// Gives each change its concerns, and marks those to hold back.
void review(Changes& changes, const OpenChangedFile& open_changed, const Destination& destination,
            const ChangesPolicy& policy);

/// The output scan's part of a review, for one file. `before` is empty if the file is new.
std::set<Concern> scan_change(TextParser& parser, const std::string& path, const Change& change,
                              const Content& before, const Content& after, bool had_masks);

/// Holds each deletion, for when a part of the changes is missing.
void hold_deletions(Changes& changes);

/// Whether the gravest concern is one that holds.
bool must_hold(const Change& change, const ChangesPolicy& policy);

}  // namespace agentbox
