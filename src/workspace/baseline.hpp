#pragma once

#include <mutex>

#include "workspace/layer.hpp"
#include "workspace/sources.hpp"

namespace agentbox {

/// A `cow`, `copy` or `empty` workspace as it was just before the run, with its git folder if that lies
/// elsewhere. Any thread may use it.
class Baseline {
public:
    /// Under `cow` it reads nothing of the project. `finds_conflicts` costs up to a clock tick.
    Baseline(const Plan& plan, bool finds_conflicts);

    /// `writes` is the overlay's upper layer, or the whole copy.
    void attach(const Fd& writes, const Fd& scratch);

    /// What the command changed, and the two trees in which those paths lie.
    struct Found : Differences {
        Tree writes;
        std::optional<Tree> host;        ///< none for an empty workspace
        std::optional<Path> git_folder;  ///< what ".git" stands for
        bool lacks_git_folder = false;   ///< it has changes too, but the command has put another at ".git"

        const Tree* host_tree() const { return host ? &*host : nullptr; }
        Fd open_changed(const std::string& path) const;
    };
    /// Passes over `skipped`, and all below them.
    Found compare(uint64_t most_changes, const Excluded& skipped = {}) const;
    /// The sandbox's side of the workspace alone.
    Tree writes() const { return workspace_.writes(); }
    /// Null for an empty workspace.
    const Tree* host_tree() const { return workspace_.host_tree(); }
    /// The path by which a change to this file of the host's goes.
    std::optional<std::string> name_of(const Path& on_host) const;

    /// We read the host's side with the caller's rights, and as it is now. This drops what the sandbox could
    /// not have read of it.
    void drop_unseen(Found& found, const Plan& plan) const;
    /// These have just been applied, and the sandbox lives on.
    void note_applied(const Changes& changes, bool has_git_folder, ContentSource& source);
    /// See Feature::take_merged.
    std::map<Path, FileTime> take_merged();

    // See Originals. The last three do nothing while a comparison is under way, so as not to hold up the
    // caller.
    /// Gives a descriptor to watch, if `listens`.
    int start_saving_originals(bool listens);
    bool list_host();
    void save_originals();
    void begin_command();

private:
    mutable std::mutex mutex_;
    FileTime started_;
    Layer workspace_;
    std::optional<Layer> git_folder_;
    std::string git_folder_on_scratch_;
};

}  // namespace agentbox
