#pragma once

// The first steps of a virtual machine's init, taken in the initial RAM disk.

#include "core/base/fd.hpp"

namespace agentbox::guest {

/// Mounts /dev, /proc and /sys, and loads the drivers.
void start_devices();
/// The port whose other end the bridge holds.
Fd open_link();

}  // namespace agentbox::guest
