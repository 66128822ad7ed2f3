#pragma once

#include "image/kernel_store.hpp"

namespace agentbox::kernel {

/// In the initial RAM disk. The files' names sort in the order of loading.
constexpr const char* modules_folder = "/modules";

/// The initial RAM disk that holds this binary and the kernel's modules. It is made on first use, and kept
/// among the user's data, which no sandbox can reach.
Path cached_initrd(const Host& host, const Prepared& kernel);

}  // namespace agentbox::kernel
