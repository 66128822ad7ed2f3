#pragma once

#include <set>

#include "plan/plan.hpp"

namespace agentbox {

/// The allowed programs as Landlock knows them: by inode, under whatever name.
class ProgramFiles {
public:
    explicit ProgramFiles(const CommandPlan& plan);

    /// Follows symlinks. False if the file cannot be reached.
    bool holds(const std::string& host_path) const;

private:
    std::set<std::pair<dev_t, ino_t>> files_;
};

}  // namespace agentbox
