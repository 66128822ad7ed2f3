#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "image/entry.hpp"

namespace agentbox::kernel {

constexpr size_t largest_file = size_t{256} << 20;

/// Throws past `largest_file`.
std::string gathered(const image::Chunks& chunks);
/// `bytes` as they are, unless they are compressed in a way that we know. Throws if they are damaged.
std::string decompressed(std::string_view bytes);

/// What QEMU boots soonest: the plain ELF kernel inside a bzImage, if that has a PVH entry point, which
/// spares the guest seconds of unpacking; or else `image` itself. Nothing if it is no x86-64 kernel.
std::optional<std::string> fastest_form(std::string_view image);

}  // namespace agentbox::kernel
