#pragma once

#include "core/sandbox.hpp"
#include "plan/plan.hpp"

namespace agentbox {

/// One kind of isolation. Each has a folder here, and a row in backends.cpp.
class Backend : public IsolationPlanner {
public:
    /// Before planning: finds or makes what the sandbox needs of the host. Throws if it is missing.
    virtual void add_to(PlanAdditions& /*additions*/, const Policy& /*policy*/, const Host& /*host*/) const {}
    /// The limits for everything on the host's side: the command's, with room for a monitor if there is one.
    virtual Limits host_limits(const Policy& policy) const { return policy.limits; }

    virtual InitKind init_kind() const = 0;
    /// Hands `plan` to a sandbox whose init is of that kind.
    virtual void build(Sandbox& sandbox, const Plan& plan) const { sandbox.build({spec_of(plan)}); }
    /// Process 1 inside a guest, which is this same binary. It does not return.
    virtual void run_guest_init(const std::vector<std::string>& /*arguments*/) const {}

protected:
    /// The part of `plan` that an init enforces, with its filters compiled.
    static Spec spec_of(const Plan& plan);

    template <typename OwnInit>
    static std::unique_ptr<Init> make_init(Fd supervisor) {
        return std::make_unique<OwnInit>(std::move(supervisor));
    }
};

}  // namespace agentbox
