#pragma once

#include "covers/authorship.hpp"
#include "covers/live_covers.hpp"

namespace agentbox {

/// Finds the secret files that the host adds to the project while a sandbox is running.
class NewSecrets {
public:
    /// The arguments outlive it.
    NewSecrets(const Policy& policy, const Host& host, const Plan& plan)
        : policy_(policy), host_(host), plan_(plan) {}

    void note_command_began();
    void note_command_ended();
    /// After a write in the project, so that it is not taken for the making of a later file.
    void note_activity();

    /// Dependencies and build products have only just been searched at the start, and take long.
    void search_products_from_now() { searches_products_ = true; }
    /// Masks them. Throws if the command can read one and no mask can be laid.
    void search(LiveCovers& covers);
    /// Where the last search went.
    const std::vector<Path>& folders() const { return folders_; }

private:
    const Path& project() const;
    bool is_needed() const;
    bool writes_reach_project() const;
    bool is_bare(const Path& file, const LiveCovers& covers) const;
    bool may_be_hosts(const Path& file, const FileInfo& info, const LiveCovers& covers) const;
    std::map<Path, FileInfo> candidates();
    std::vector<Mount> plan_masks() const;

    const Policy& policy_;
    const Host& host_;
    const Plan& plan_;
    std::vector<Path> folders_;
    std::map<Path, FileInfo> seen_;
    std::optional<Authorship> authorship_;  ///< while a command runs that can write to the project too
    FileTime index_changed_;
    size_t commands_ = 0;
    bool searches_products_ = false;
};

}  // namespace agentbox
