#pragma once

#include "host/host.hpp"

namespace agentbox::microvm {

/// Throws with the package to install.
Path find_qemu(const FileView& files);

// The rest are names that QEMU's command line, the initial RAM disk and the guest's init must agree on.

/// The guest's root is offered twice, since a 9p channel serves one mount and a mount has one cache mode.
constexpr const char* system_tag = "system";  ///< read-only, and cached
constexpr const char* live_tag = "live";      ///< for whatever may change

/// The virtio-serial port that carries the link to the bridge.
constexpr const char* link_port = "agentbox";

/// In the initial RAM disk. The files' names sort in the order of loading.
constexpr const char* modules_folder = "/modules";

}  // namespace agentbox::microvm
