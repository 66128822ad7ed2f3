#pragma once

#include "lifecycle/observer.hpp"
#include "packages/generation.hpp"

namespace agentbox::packages {

/// Fills the caches that a plan shows, and keeps what the run has downloaded into them. The command never
/// writes to one: its writes go to scratch space, and are copied from there once it has ended.
class ProjectCaches final : public Observer {
public:
    /// Comes before the sandbox is built. If it gives false, `host` or its files have changed: plan again.
    [[nodiscard]] bool fill(const Plan& plan, Host& host);

    void attach(Handles& handles, Controls& /*controls*/) override { handles_ = &handles; }
    void finish(Result& /*result*/) override;

private:
    struct Shown {
        std::shared_ptr<const ProjectCache> cache;
        Generation generation;
        Mount mount;
        std::string writes;  ///< their folder on the scratch space
    };

    bool keep_downloads(Shown& shown) const;

    std::vector<Shown> shown_;
    const FileView* files_ = nullptr;
    const Handles* handles_ = nullptr;
};

}  // namespace agentbox::packages
