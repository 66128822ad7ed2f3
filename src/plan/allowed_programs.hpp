#pragma once

#include <set>

#include "plan/plan.hpp"

namespace agentbox {

/// Whether commands.allow lets a command start with `program`. True also where no entry could help, because
/// the program is not there or the policy cannot be met; the run then says so.
bool lists_program(const Policy& policy, const Host& host, const std::string& program);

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
