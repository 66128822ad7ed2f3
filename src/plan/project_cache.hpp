#pragma once

// A cache of agentbox's own, which a sandbox gets in place of the user's. It holds those of the user's
// packages whose checksums the project's lockfiles know, and under an add-on what earlier runs downloaded.
//
//   STATE/packages/v1/NAME/NUMBER/files      what is shown. Only the highest NUMBER is in use
//                                 unproven   a digest of the lockfiles, and their entries not yet found
//                                 project    which folder the downloads were made for
//                                 size       of the downloads, in bytes

#include "plan/overlay_support.hpp"
#include "plan/project.hpp"

namespace agentbox {

struct ProjectCache {
    Path generation;  ///< NAME/NUMBER

    Path users_cache;  ///< where packages are taken from, if there are lockfiles
    std::vector<ecosystems::Proof> proofs;
    std::string capital_mark;
    std::map<std::string, ecosystems::Words> lockfiles;  ///< their texts, by the `file` of a proof
    std::string digest;                                  ///< of those three
    /// How many of its files the plan also shows at their paths in the user's cache, if it does that.
    std::optional<size_t> shown_in_place;

    std::optional<Path> project;  ///< set if downloads are kept
    uint64_t most_bytes = 0;

    Path files() const { return generation / "files"; }
};

/// The highest NUMBER in the folder NAME.
uint64_t newest_generation(const FileView& files, const Path& folder);
uint64_t downloaded_bytes(const FileView& files, const Path& generation);

namespace ecosystems {

/// Whether the run has the add-on that keeps this cache's downloads.
bool keeps_downloads(const Draft& draft, const Cache& cache);

/// Shows the project's cache at `target`, and gives the path at which the command finds it. `users_cache` is
/// where to look for packages. One that cannot be written to is left out unless `may_be_read_only`.
std::optional<Path> show_project_cache(Draft& draft, Project& project, const OverlaySupport& support,
                                       const Cache& cache, const std::optional<Path>& users_cache,
                                       const Path& target, bool may_be_read_only);

}  // namespace ecosystems
}  // namespace agentbox
