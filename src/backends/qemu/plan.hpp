#pragma once

#include "plan/plan.hpp"

namespace agentbox::microvm {

/// Throws with the package to install.
Path find_qemu(const FileView& files);

void plan_qemu(Draft& draft, const PlanAdditions& additions);
/// Process 1 of the virtual machine.
[[noreturn]] void run_init();

// The rest are names that QEMU's command line and the guest's init must agree on.

/// The guest's root is offered twice, since a 9p channel serves one mount and a mount has one cache mode.
constexpr const char* system_tag = "system";  ///< read-only, and cached
constexpr const char* live_tag = "live";      ///< for whatever may change

/// The virtio-serial port that carries the link to the bridge.
constexpr const char* link_port = "agentbox";

}  // namespace agentbox::microvm
