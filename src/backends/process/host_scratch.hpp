#pragma once

#include "core/tree_builder.hpp"

namespace agentbox {

/// Without mounts, HOME and TMPDIR are private folders on the host. Init owns them, so that they go
/// even when the supervisor is killed.
class HostScratch {
public:
    explicit HostScratch(const Path& folder);
    HostScratch(const HostScratch&) = delete;
    ~HostScratch();

    void populate(const Spec& spec) const;

private:
    Path folder_;
};

}  // namespace agentbox
