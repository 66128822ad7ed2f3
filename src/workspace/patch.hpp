#pragma once

#include "workspace/apply.hpp"
#include "workspace/selection.hpp"

namespace agentbox {

enum class PatchStyle {
    /// Exact bytes, for `git apply`.
    plain,
    /// For a person: coloured, with control characters made visible, binary content summed up, and a line
    /// for each concern and for what a patch cannot say.
    terminal,
    /// What a plain patch holds, as a count of lines for each file.
    stat,
};

/// Paths whose change a plain patch lacks, in whole or in part.
struct PatchGaps {
    Holds held;                              ///< so that `git apply` lets no more through than our own apply
    std::vector<std::string> in_git_folder;  ///< git would refuse the whole patch for these
    std::vector<std::string> inexpressible;  ///< empty folders, special files, and modes beyond the x bit
    std::vector<std::string>
        not_stored;  ///< one side's bytes were too large, or unreadable; then all `without_base`
    /// The host changed these before their old version was saved. A patch from the new one would undo that.
    std::vector<std::string> without_base;
};

/// Of all changes, or those at and below `named`. A plain patch puts `place` before each path: git reads
/// paths from the top of the repository, and silently skips those outside its current folder.
PatchGaps write_patch(const Changes& changes, const std::vector<std::string>& named, ContentSource& source,
                      PatchStyle style, const std::function<void(std::string_view)>& write,
                      size_t id_length = git::sha1_length, const std::string& place = "");

}  // namespace agentbox
