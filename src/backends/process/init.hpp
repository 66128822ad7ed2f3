#pragma once

#include "backends/process/host_scratch.hpp"
#include "core/init.hpp"
#include "jobs/jobs.hpp"

namespace agentbox {

/// Init without namespaces. It is a subreaper that stays outside the walls, where the command can neither
/// signal nor inspect it, and each command raises them for itself.
class ProcessInit final : public Init {
public:
    /// What it needs beyond the spec.
    struct Setup {
        Path scratch;
        bool uses_tracer = false;
        void fields(auto& visit) { visit(scratch, uses_tracer); }
    };

    using Init::Init;

private:
    void raise_walls() override;
    void serve() override;
    bool has_started_command() const override { return jobs_ && jobs_->has_started_command(); }
    protocol::Emptied kill_everything() override;

    Setup setup_;
    std::optional<HostScratch> scratch_;
    std::optional<Jobs> jobs_;
};

}  // namespace agentbox
