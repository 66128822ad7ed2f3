#pragma once

#include "core/base/files.hpp"

namespace agentbox {

/// Throws if the reader is gone or the disk is full.
void print(std::string_view bytes);

/// Creates a folder and its parents for the user alone. Throws.
void make_private_directories(const Path& path);
/// Removes `name` and all below it, however deep and whatever its modes, following no symlink.
bool remove_tree(int dir, const std::string& name);

void set_nonblocking(int descriptor);

/// Lower-case letters and digits from the kernel's random source.
std::string random_name(size_t length);

}  // namespace agentbox
