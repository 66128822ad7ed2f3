#pragma once

#include "quarantine/held_writes.hpp"
#include "quarantine/history.hpp"

namespace agentbox::quarantine {

/// A folder of hooks or settings, of which the command has a private copy.
class Shadow {
public:
    /// `copy` is its path on the scratch space. `masked` are host paths to leave alone.
    Shadow(Path folder, std::string copy, std::vector<Path> masked);

    /// Gives the host what git has checked out, and holds the command's other writes. Then gives the command
    /// what the host has changed. Files that were written after `settled` wait for the next time.
    void exchange(const Tree& scratch, FileTime settled, History& history, HeldWrites& held);
    /// Once the sandbox is gone: removes the folder if git would have.
    void finish() const;

private:
    using Versions = std::map<std::string, Version>;
    Versions read_all_in(const Tree& tree, const std::string& top) const;
    bool is_gits_work(const std::string& name, const Version& ours, const Version& theirs,
                      History& history) const;
    void take_to_host(const std::string& name, const Version& version);

    Path folder_;
    std::string copy_;
    std::vector<Path> masked_;
    Versions on_host_;  ///< this and the next are as we last saw them
    Versions in_copy_;
    Versions users_versions_;
    bool has_lost_files_ = false;
};

}  // namespace agentbox::quarantine
