#pragma once

#include "isolation/furnish.hpp"

namespace agentbox {

/// Without mounts, HOME and TMPDIR are private folders on the host. Init owns them, so that they go
/// even when the supervisor is killed.
class HostScratch {
public:
    explicit HostScratch(const Path& folder);
    HostScratch(const HostScratch&) = delete;
    ~HostScratch();

    void furnish(const Plan& plan) const;

private:
    Path folder_;
};

}  // namespace agentbox
