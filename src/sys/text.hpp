#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/strings.hpp"

namespace agentbox {

std::string_view trim(std::string_view text);
/// Of the ASCII letters.
std::string lower_case(std::string_view text);
/// Every `from`, which must not be empty, becomes `to`.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
/// The number after `key` on the line that starts with it, as in /proc and cgroup files.
std::optional<uint64_t> keyed_number(std::string_view lines, std::string_view key);
/// Shell-style match of one file name.
bool name_matches(std::string_view pattern, std::string_view name);

/// Replaces each byte that is not UTF-8 with U+FFFD. Everything bound for JSON goes through this.
std::string valid_utf8(std::string_view bytes);
/// Escapes what a terminal would obey or hide: control characters, direction marks, stray bytes.
std::string printable(std::string_view bytes);

/// The candidate with the fewest edits from `word`.
std::string_view nearest(std::string_view word, const std::vector<std::string_view>& candidates);

template <typename Range>
bool matches_any(const Range& patterns, std::string_view name) {
    return any_of(patterns, [&](std::string_view pattern) { return name_matches(pattern, name); });
}

}  // namespace agentbox
