#pragma once

#include "workspace/places.hpp"

namespace agentbox {

/// A `cow`, `copy` or `empty` workspace as it was just before the run.
class Baseline {
public:
    /// Under `cow` it reads nothing of the project. `finds_conflicts` costs up to a clock tick.
    Baseline(const Plan& plan, bool finds_conflicts);

    /// `writes` is the overlay's upper layer, or the whole copy.
    Differences compare_with(const Tree& writes, uint64_t most_changes) const;
    /// We read the host's side with the caller's rights, and as it is now. This drops what the sandbox could
    /// not have read of it.
    void drop_unseen(Changes& changes, const Plan& plan) const;
    /// These have just been applied, and the sandbox lives on.
    void note_applied(const Changes& changes);
    /// Null for an empty workspace.
    const Tree* host_tree() const { return host_ ? &*host_ : nullptr; }

private:
    Comparison::Layout layout_;
    Excluded covered_;
    FileTime started_;
    Fd folder_;
    std::optional<Tree> host_;
    std::optional<Snapshot> snapshot_;
    Applied applied_;
};

}  // namespace agentbox
