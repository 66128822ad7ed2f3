#pragma once

#include <set>

#include "plan/plan.hpp"

namespace agentbox::quarantine {

/// What the host might execute, wherever a plan's writes reach it and no mount stands in the way.
class Candidates {
public:
    /// Searches now. Folders that were closed since `start` are open for as long as this lives.
    /// The arguments outlive it.
    Candidates(const Host& host, const Plan& plan, FileTime start);
    Candidates(const Candidates&) = delete;
    ~Candidates();

    /// Each is a file, or a folder of them, or missing.
    std::set<Path> roots;
    /// The same among dependencies and build products, where nothing was noted at the start.
    std::set<Path> uninventoried;
    std::set<Path> git_folders;
    std::vector<Path> unsearched;

private:
    void search(const Path& top);
    void search_dependencies(const Path& top, const std::vector<Path>& folders);
    bool open_up(const Path& folder);
    void add_notable(const Path& path, std::set<Path>& into);
    void add_git_folder(const Path& top, std::set<Path>& into);
    bool has_changed(const Path& path) const { return host_.files->info(path).changed >= start_; }

    const Host& host_;
    FileTime start_;
    std::vector<std::pair<Fd, mode_t>> opened_;
};

}  // namespace agentbox::quarantine
