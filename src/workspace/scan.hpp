#pragma once

#include "workspace/change.hpp"

namespace agentbox {

// The output scan. It is a heuristic: it catches accidents and lazy attacks, and proves nothing.

/// Of a text file; what follows is reported as unscanned.
constexpr uint64_t most_scanned_bytes = uint64_t{16} << 20;
/// Enough of a file to tell whether it is text, as git does.
constexpr uint64_t sniffed_bytes = 8000;

bool is_binary(std::string_view start_of_file);

/// A file as far as it was read: text up to `most_scanned_bytes`, anything else to `sniffed_bytes`.
struct ScannedFile {
    const Node& node;
    std::string_view bytes;
};

/// What `after` has that `before` had not.
std::set<Concern> scan(std::string_view name, const ScannedFile& before, const ScannedFile& after);

}  // namespace agentbox
