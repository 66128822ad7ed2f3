#pragma once

#include <string_view>

#include "image/entry.hpp"

namespace agentbox::image {

/// Passes on one piece of a parser's output. It must not be empty, or longer than `largest_piece`.
using Emit = std::function<void(std::string_view piece)>;
using Parse = std::function<void(const Chunks& input, const Emit& emit)>;
constexpr size_t largest_piece = size_t{8} << 20;

/// Runs `parse` in a process that can only read `source` and answer us: it has no file, socket or
/// environment, and no system call to get one. Gives the pieces that it emits, which are untrusted, and
/// throws what it throws. The process ends with the last copy of the result. SIGVTALRM is how it says that
/// its input is a bomb.
Chunks parse_confined(const Parse& parse, Chunks source);

}  // namespace agentbox::image
