#pragma once

#include "workspace/kept_run.hpp"

namespace agentbox {

struct StoreFull : Error {
    using Error::Error;
};

/// The user's kept changes: a private folder with one KeptRun for each run's id.
/// Only the user removes changes. A run with nothing left stays on record for a while, and so does one that
/// has only begun, so that `last` does not slip to an earlier one.
class ChangeStore {
public:
    /// Creates the folder if need be, and drops old records. Throws if it is not the caller's own.
    explicit ChangeStore(const OwnFolders& own);

    /// Oldest first.
    std::vector<RunSummary> unfinished_runs() const;
    /// Ids whose folders cannot be read, with the reason.
    const std::map<std::string, std::string>& unreadable() const { return unreadable_; }

    /// The id that `wanted` stands for: itself, or the only one that it starts.
    std::string find(const std::string& wanted) const;
    /// The newest run of the project that the caller is in. Throws if that has not kept its changes.
    std::string find_last(const Host& host) const;
    bool has_id_starting_with(const std::string& start) const;
    KeptRun open(const std::string& id, KeptRun::Use use) const;
    void discard(const std::string& id);

    /// Throws StoreFull.
    void require_room(const ChangesPolicy& policy) const;
    /// While the result is open, no other run can find room too. Open the store after this.
    static Fd lock(const OwnFolders& own);
    /// A line about the runs that are past their age, if there are any.
    std::optional<std::string> reminder() const;
    /// Puts a run on record that means to keep its changes.
    void announce(RunSummary summary) const;
    void withdraw(const std::string& announced_id) const;
    /// The run appears whole or not at all.
    void keep(RunSummary summary, Changes& changes, const OpenChangedFile& open_changed, const Tree& host,
              const ChangesPolicy& policy);
    /// The same in a folder that no list shows, and that the caller removes. If the caller is killed, we do.
    Path lend(const RunSummary& summary, Changes& changes, const OpenChangedFile& open_changed,
              const Tree* host, Limit<Bytes> max_size) const;

    /// A folder in which a living sandbox may keep a copy of its changes, as `autosave_name`, and a lock on
    /// it. Once nobody holds that lock, the copy becomes the run `id`, unless there is one.
    std::pair<Path, Fd> reserve_autosave(const std::string& id) const;
    static constexpr std::string_view autosave_name = "run";

private:
    void recover_autosave(const std::string& name) const;
    Fd open_folder(const std::string& name) const;
    void load(const std::string& name);
    void drop_old_records();
    bool hides_unfinished_run(const RunSummary& run) const;
    void remove(const std::string& id);
    uint64_t disk_use(const std::string& id) const;

    Path path_;
    Fd folder_;
    std::vector<RunSummary> runs_;
    std::map<std::string, std::string> unreadable_;
};

}  // namespace agentbox
