#pragma once

#include "workspace/live_follower.hpp"

namespace agentbox::service {

/// What the processes below a sandbox's init hold. A guest's monitor is among them. They can make up the
/// names, so this only says where to look.
class FilesInUse {
public:
    FilesInUse() = default;
    explicit FilesInUse(pid_t init);

    /// Those below any of `tops`, which are the names of one folder inside.
    InUse below(const std::vector<Path>& tops) const;

private:
    void add_descriptors(pid_t pid);
    void add_mappings(pid_t pid);

    std::map<std::string, bool> is_written_;  ///< by path
};

}  // namespace agentbox::service
