#pragma once

#include "image/import.hpp"

namespace agentbox {

/// ABI 1 forbids every rename across folders.
constexpr int least_landlock_abi = 2;

/// Holds this process, and what it executes, to `reach` and to IP connections. It takes Landlock and seccomp
/// but no namespace, so that it works in containers and in other sandboxes. Below that ABI it is seccomp
/// alone.
void confine_downloader(int landlock_abi, const image::Reach& reach);

}  // namespace agentbox
