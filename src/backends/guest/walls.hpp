#pragma once

// A sandbox with a guest has three parts, each behind walls of its own. All follow from the one plan.

#include "plan/plan.hpp"

namespace agentbox {

/// For runsc or QEMU.
Plan plan_for_monitor(const Plan& plan);
/// For the bridge, which opens no file but the pseudo-terminals in `terminals`.
Plan plan_for_bridge(const Plan& plan, const Path& terminals);
/// For the init inside the guest.
Plan plan_for_guest(const Plan& plan);

/// Looks only in the system's folders. PATH often holds folders that an earlier sandbox could write to.
std::optional<Path> find_monitor(const FileView& files, std::string_view program);

}  // namespace agentbox
