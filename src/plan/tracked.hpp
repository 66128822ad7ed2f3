#pragma once

#include "git/objects.hpp"
#include "plan/plan.hpp"

namespace agentbox {

struct TrackedFile {
    git::ObjectId blob;
    /// False in the shared part of a split index, whose deletions we do not read.
    bool is_certain = true;
    Path git_folder;
};

/// The nearest repository that holds `path`, going up no further than `limit`.
std::optional<Repository> repository_holding(const Host& host, const Path& path, const Path& limit);

enum class Entries { all, submodules };
/// What git's indexes list at or below each of `paths`. An index is only the project's own word.
std::map<Path, TrackedFile> find_tracked(const Host& host, const std::vector<Path>& paths, const Path& limit,
                                         Entries wanted = Entries::all);

}  // namespace agentbox
