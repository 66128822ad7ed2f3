#pragma once

#include "workspace/baseline.hpp"
#include "workspace/export.hpp"
#include "workspace/live_messages.hpp"
#include "workspace/reviewed.hpp"
#include "workspace/store.hpp"

namespace agentbox {

/// The files of a sandbox whose processes are running. They race every look that we take, so all is reached
/// by descriptor and without symlinks, and what is applied is what was reviewed.
struct LivingWorkspace {
    Plan plan;
    const Policy& policy;
    const Host& host;
    Baseline* baseline;      ///< null where writes reach the host or are refused
    std::array<Fd, 3> tops;  ///< by Area
    Reviewed reviewed;

    /// Answers one request, and blocks until its client has finished.
    void serve(int connection, const std::function<void(bool)>& pause);
};

}  // namespace agentbox
