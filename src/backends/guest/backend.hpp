#pragma once

#include "backends/backend.hpp"
#include "core/seccomp/rules.hpp"

namespace agentbox {

/// An isolation whose command runs on another kernel. The outer init builds the usual root, starts the
/// monitor beside it, and becomes a bridge to this same binary as the guest's init.
class GuestBackend : public Backend {
public:
    void finish_plan(Draft& draft, const PlanAdditions& additions) const final;
    void build(Sandbox& sandbox, const Plan& plan) const final;

protected:
    static std::unique_ptr<Init> make_outer_init(Fd supervisor);

    /// Fills in the monitor's command line and files.
    virtual void plan_monitor(Draft& draft, const PlanAdditions& additions) const = 0;
    /// What the monitor is refused, besides what every monitor is.
    virtual std::vector<seccomp::Rule> monitor_rules() const { return {}; }
};

}  // namespace agentbox
