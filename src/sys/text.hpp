#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox {

/// The non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
/// Of the ASCII letters.
std::string lower_case(std::string_view text);
/// Every `from`, which must not be empty, becomes `to`.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
/// The whole of `text` as a number, or nothing.
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 10);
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

template <typename Range, typename Item>
bool contains(const Range& range, const Item& item) {
    return std::find(std::begin(range), std::end(range), item) != std::end(range);
}

template <typename Range, typename Predicate>
bool any_of(const Range& range, Predicate predicate) {
    return std::any_of(std::begin(range), std::end(range), predicate);
}

template <typename Range>
bool matches_any(const Range& patterns, std::string_view name) {
    return any_of(patterns, [&](std::string_view pattern) { return name_matches(pattern, name); });
}

}  // namespace agentbox
