#pragma once

#include "workspace/outcome.hpp"
#include "workspace/review.hpp"
#include "workspace/sources.hpp"

namespace agentbox {

/// One run's kept changes: a folder with a manifest, and one file with the bytes of all old and new versions.
class KeptRun final : public ContentSource {
public:
    /// To write is to hold the folder's lock, and waits for it.
    enum class Use {
        read,
        write,
        write_snapshot,  ///< of a living sandbox, which takes all that is removed for applied
    };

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

    /// What the output scan says of the stored version of a changed file.
    std::set<Concern> scan_stored(TextParser& parser, const std::string& path, const Change& change);

    /// From the user's paths, which start at the workspace's top or are absolute, to relative ones.
    std::vector<std::string> relative_paths(const std::vector<std::string>& written) const;

    /// Applies all or the named changes to the workspace, and keeps only the rest.
    ApplyOutcome apply(const ApplyRequest& request, const Host& host);
    /// Marks the history that an apply would hold now, and gives the lines that say why.
    std::vector<std::string> review_history(const Host& host);
    /// Whether an apply of the run in `folder` has begun and not ended.
    static bool is_half_applied(int folder);
    /// Removes what an interrupted apply left in the workspace.
    void clean_up_workspace();

private:
    /// The folders on the host, open.
    struct Workspace {
        Fd top;
        Fd git_folder;

        Tree tree() const { return Tree(top.get()).with_git_folder(git_folder.get()); }
    };
    /// `top` is empty, with errno set, if either is gone.
    Workspace open_workspace() const;
    void forget(const ApplyOutcome& outcome, const Changes& asked, Sources& sources);

    Fd folder_;
    bool is_lent_;
    Fd content_;
    RunSummary summary_;
    Changes changes_;
};

}  // namespace agentbox
