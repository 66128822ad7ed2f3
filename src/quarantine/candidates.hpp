#pragma once

#include <set>

#include "plan/plan.hpp"

namespace agentbox::quarantine {

/// In a git folder. When a paused rebase or cherry-pick goes on, these can name a program.
constexpr std::string_view paused_work_files[] = {"rebase-merge/git-rebase-todo", "rebase-merge/strategy",
                                                  "sequencer/opts"};

/// What the host might execute, wherever a plan's writes reach it.
class Candidates {
public:
    /// What an earlier search found, when all that was there was the user's own.
    struct Start {
        FileTime time;
        std::set<Path> git_folders;
    };

    /// Searches now. Without `start`, this is that earlier search, and passes over `deep_roots`. Folders that
    /// were closed since the start are open for as long as this lives. The arguments outlive it.
    Candidates(const Host& host, const Plan& plan, const Start* start);
    Candidates(const Candidates&) = delete;
    ~Candidates();

    /// Each is a file, or a folder of them, or missing.
    std::set<Path> roots;
    /// The same where the earlier search did not go, each with whether it may have been moved there since.
    std::map<Path, bool> deep_roots;
    std::set<Path> git_folders;
    std::vector<Path> unsearched;

private:
    enum class Area { searched_at_start, deep };

    void search(const Path& top);
    void search_dependencies(const std::vector<Path>& folders);
    void add_local_remotes(const Path& git_folder);
    void add_hooks_of_worktrees();
    bool open_up(const Path& folder);
    void add_notable(const Path& path, Area area);
    void add_git_folder(const Path& top, Area area);
    bool has_changed(const Path& path) const;

    const Host& host_;
    const Plan& plan_;
    const Start* start_;
    std::vector<std::pair<Fd, mode_t>> opened_;
};

}  // namespace agentbox::quarantine
