#pragma once

#include "core/spec.hpp"
#include "plan/guest.hpp"

namespace agentbox::guest {

/// What the outer init needs beyond the spec of the guest's root.
struct Setup {
    std::string isolation;  ///< its name, for messages
    GuestPlan plan;
    Spec monitor;
    Spec bridge;
    Spec guest;
    GuestPlan guests_plan;  ///< the part that names none of the host's paths
    void fields(auto& visit) { visit(isolation, plan, monitor, bridge, guest, guests_plan); }
};

}  // namespace agentbox::guest
