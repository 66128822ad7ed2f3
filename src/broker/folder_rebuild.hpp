#pragma once

#include <string>
#include <vector>

#include "sys/files.hpp"

namespace agentbox {

/// Makes a folder on an overlay renamable, and leaves what it holds as it was.
///
/// An unprivileged overlay renames only a folder that lies in its upper layer alone. So first every file is
/// copied up where it is, which takes the time and the space, and shows nowhere. Then each folder, the
/// deepest first, gives way to a new one that has taken over its entries. The tree is whole between any two
/// steps.
///
/// No symlink is followed and no mount is crossed, and every call is one that the command could make itself.
class FolderRebuild {
public:
    /// Nothing happens before the first step.
    FolderRebuild(Fd parent, const std::string& name) : parent_(std::move(parent)), unvisited_{name} {}

    bool is_done() const { return unvisited_.empty() && merged_.empty(); }
    /// Copies up one entry, or replaces one folder. Throws a SystemError if the folder must stay as it is.
    void step();
    /// Comes last, whether or not it is done.
    void restore_modes();

private:
    void copy_up(const std::string& path);
    void replace(const std::string& path) const;
    Fd open_parent_of(const std::string& path) const;

    // Paths start at `parent_`.
    Fd parent_;
    std::vector<std::string> unvisited_;
    std::vector<std::string> merged_;                       ///< each folder before those in it
    std::vector<std::pair<std::string, mode_t>> unlocked_;  ///< folders that were closed to their owner
};

/// renameat2 for init, which could not answer a question about its own call.
long rename_unasked(int from, const std::string& name, int to, const std::string& new_name, unsigned flags);
/// For an entry that is about to take another's place.
std::string staged_name();
/// Throws.
uint64_t mount_id_of(int file);

}  // namespace agentbox
