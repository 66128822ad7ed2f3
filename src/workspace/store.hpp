#pragma once

#include "workspace/kept_run.hpp"

namespace agentbox {

/// Lowers `max_size` to `max_total`.
ChangesPolicy with_one_run_fitting_the_store(ChangesPolicy policy);

/// The user's kept changes: a private folder with one KeptRun for each run's id.
/// A run with nothing left stays on record for a while, so that `last` does not slip to an earlier one.
class ChangeStore {
public:
    /// Creates the folder if need be, and drops what has expired. Throws if it is not the caller's own.
    explicit ChangeStore(const OwnFolders& own);

    /// Oldest first.
    std::vector<RunSummary> unfinished_runs() const;
    /// Ids whose folders cannot be read, with the reason.
    const std::map<std::string, std::string>& unreadable() const { return unreadable_; }

    /// The id that `wanted` stands for: itself, the only one that it starts, or the newest for "last".
    std::string find(const std::string& wanted) const;
    bool has_id_starting_with(const std::string& start) const;
    KeptRun open(const std::string& id, KeptRun::Use use) const;
    void discard(const std::string& id);

    /// The run appears whole or not at all. Returns the ids of older runs that were dropped to make room.
    std::vector<std::string> keep(RunSummary summary, Changes& changes, const OpenChangedFile& open_changed,
                                  const Tree& host, const ChangesPolicy& policy);
    /// The same in a folder that no list shows, and that the caller removes. If the caller is killed, we do.
    Path lend(const RunSummary& summary, Changes& changes, const OpenChangedFile& open_changed,
              const Tree* host, Limit<Bytes> max_size) const;

private:
    Fd open_folder(const std::string& name) const;
    void load(const std::string& name);
    void drop_expired();
    /// Leaves alone a run that is in use or half applied.
    bool drop_if_idle(const std::string& id);
    void remove(const std::string& id);
    uint64_t disk_use(const std::string& id) const;
    std::vector<std::string> make_room(const std::string& newest, Bytes max_total);

    Path path_;
    Fd folder_;
    std::vector<RunSummary> runs_;
    std::map<std::string, std::string> unreadable_;
};

}  // namespace agentbox
