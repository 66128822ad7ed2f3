#pragma once

#include "workspace/apply.hpp"
#include "workspace/review.hpp"
#include "workspace/selection.hpp"

namespace agentbox {

struct ApplyOutcome {
    Path workspace;
    Selection selection;
    bool left_git_index = false;
    std::vector<Conflict> conflicts;  ///< if there are any, nothing was applied
};

/// Lines that name the conflicts, or else what was held back and how to get it.
std::vector<std::string> describe_outcome(const ApplyOutcome& outcome, const std::string& id);

/// One run's kept changes: a folder with a manifest, and one file with the bytes of all old and new versions.
class KeptRun final : public ContentSource {
public:
    /// To write is to hold the folder's lock, and waits for it.
    enum class Use { read, write };

    /// Throws if it is damaged or of another version.
    KeptRun(Fd folder, Use use);

    /// Fills the empty `folder`, and notes in `changes` where their bytes went. Old versions are stored as
    /// far as `max_size` leaves room for them. `host` is null for a workspace that began empty.
    static void create(int folder, RunSummary summary, Changes& changes, const OpenChangedFile& open_changed,
                       const Tree* host, Limit<Bytes> max_size);
    static RunSummary read_summary(int folder);

    const RunSummary& summary() const { return summary_; }
    const Changes& changes() const { return changes_; }
    std::optional<Content> content_of(const std::string& path, const Node& node) override;

    /// From the user's paths, which start at the workspace's top or are absolute, to relative ones.
    std::vector<std::string> relative_paths(const std::vector<std::string>& written) const;

    /// Applies all or the named changes to the workspace, and keeps only the rest.
    ApplyOutcome apply(const std::vector<std::string>& named);
    /// Removes what an interrupted apply left in the workspace.
    void clean_up_workspace();

private:
    Fd open_workspace() const;

    Fd folder_;
    Fd content_;
    RunSummary summary_;
    Changes changes_;
};

}  // namespace agentbox
