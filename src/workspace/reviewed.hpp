#pragma once

#include "workspace/kept_run.hpp"

namespace agentbox {

/// What `changes diff` has shown of a living sandbox, so that `changes apply` brings nothing else.
class Reviewed {
public:
    /// The paths are as the user wrote them.
    void note_shown(KeptRun& snapshot, const std::vector<std::string>& named,
                    const std::vector<std::string>& excluded);
    /// The paths whose change has come, gone or become another. None if no diff waits for its apply.
    std::vector<std::string> changed_since(KeptRun& snapshot) const;
    void note_applied(const Changes& applied, const Changes& left);

private:
    std::map<std::string, std::string> digests_;
    bool is_pending_ = false;  ///< then a path without a digest is a change that nobody has seen
};

}  // namespace agentbox
