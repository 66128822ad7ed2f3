#pragma once

#include <string_view>

namespace agentbox {

/// Whether two git index files stage the same. Even `git status` rewrites the index, with the times and inode
/// numbers that it saw, so their bytes do not tell. False for anything that is not understood.
bool stage_the_same(std::string_view first, std::string_view second);

}  // namespace agentbox
