#pragma once

#include "image/kernel_store.hpp"

namespace agentbox::kernel {

/// Picks the kernel and the few modules that a guest needs out of `sources`: .deb packages, or one installed
/// kernel such as /boot/vmlinuz-RELEASE. Nothing in them is run, or unpacked to a disk.
Contents read_sources(const std::vector<Path>& sources);

}  // namespace agentbox::kernel
