#pragma once

#include "quarantine/candidates.hpp"
#include "quarantine/held_writes.hpp"
#include "quarantine/history.hpp"
#include "quarantine/sleep.hpp"

namespace agentbox::quarantine {

/// How long a file is left alone after a write. Git makes a repository in many steps, so its own get longer.
constexpr auto time_to_settle = std::chrono::milliseconds(500);
constexpr auto time_to_settle_in_tree = std::chrono::milliseconds(100);

/// A mount protects only what exists at the start, and keeps git from replacing a file. For all else that
/// the host would execute, this remembers what was there, and undoes what the command has made of it.
class Guard {
public:
    /// The arguments outlive it.
    Guard(const Host& host, const Plan& plan, FileTime start);

    /// Moves into `held` what is neither as it was, nor git's ordinary work. A file that is still being
    /// written waits for the next time, unless `settled` is the end of time. Returns the folders that could
    /// not be searched. What was written during `sleep` is the user's own.
    std::vector<Path> review(FileTime settled, const std::optional<Sleep>& sleep, History& history,
                             HeldWrites& held);
    /// Whether the last review left a file for the next.
    bool has_waiting_files() const { return !waiting_since_.empty(); }
    /// Takes all that is there now for the user's own. No process of the sandbox may have run since the
    /// last review.
    void start_anew(FileTime start);

private:
    bool is_out_of_reach(const Path& path) const;
    bool is_writable(const Path& path) const;
    bool for_each_file_in(const Path& root, const std::function<void(const Path&)>& visit) const;
    void remember(const std::set<Path>& roots);
    bool is_harmless_pointer(const Path& path, const Version& now, const Candidates& found) const;
    bool was_moved_here(const Path& path, const Version& now) const;
    bool was_users(const Path& path, const Version& version) const;
    std::set<Path> find_targets(const Candidates& found) const;
    void review_file(const Path& path, const Path& root, const Version& now, const Candidates& found,
                     History& history, HeldWrites& held);
    void review_config(const Path& path, const Version& now, HeldWrites& held);
    void take_back(const Path& path, const Path& root, HeldWrites::Write write, HeldWrites& held);

    const Host& host_;
    const Plan& plan_;
    Candidates::Start start_;
    std::vector<Path> out_of_reach_;
    std::map<Path, Version> known_;
    std::multimap<Path, Version> users_versions_;
    std::map<Path, FileTime> waiting_since_;
    std::set<Path> targets_;
    std::set<Path> too_large_;  ///< roots of which `known_` has only a part
};

}  // namespace agentbox::quarantine
