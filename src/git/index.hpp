#pragma once

// Which files git tracks, from the bytes of an index of version 2, 3 or 4; see gitformat-index(5).
// Debian's libgit2 reads no split, sparse or SHA-256 index.

#include <functional>

#include "git/objects.hpp"

namespace agentbox::git {

struct IndexEntry {
    std::string_view path;
    std::string_view raw_id;
    bool is_submodule;
    bool is_symlink;
};

/// Calls `visit` with each entry, in the order of paths, until it returns false. Returns what follows the
/// last entry: empty if `visit` had enough, and nothing if the bytes end early or are no index.
std::optional<std::string_view> read_index(std::string_view bytes, size_t id_length,
                                           const std::function<bool(const IndexEntry&)>& visit);

/// The file beside a split index that holds most of its entries. `extensions` is from read_index.
std::optional<std::string> shared_index_name(std::string_view extensions, size_t id_length);

}  // namespace agentbox::git
