#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace agentbox {

/// Whether two git index files stage the same. Even `git status` rewrites the index, with the times and inode
/// numbers that it saw, so their bytes do not tell. False for anything that is not understood.
bool stage_the_same(std::string_view first, std::string_view second);

/// `index` without its optional extensions, or nothing if it has none or is no index. Git believes those
/// unchecked: a commit takes its files from the cached trees, whatever the entries say.
std::optional<std::string> without_caches(std::string_view index, size_t id_length);

}  // namespace agentbox
