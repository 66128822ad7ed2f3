#pragma once

#include "plan/plan.hpp"

namespace agentbox::guest {

/// Mounts the root that the host offers, lays the guest's own /dev, /proc and /sys over it, and moves in.
/// The host enforces what is hidden or read-only. Only this kernel can enforce noexec.
/// Gives a folder of the host's that nothing else uses, if there is one.
Fd enter_shared_root(const Spec& spec, const GuestPlan& plan);

}  // namespace agentbox::guest
