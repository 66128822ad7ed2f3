#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace agentbox {

/// The non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, char separator);
/// The whole of `text` as a number, or nothing.
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 10);

template <typename Range, typename Item>
bool contains(const Range& range, const Item& item) {
    return std::find(std::begin(range), std::end(range), item) != std::end(range);
}

template <typename Range, typename Predicate>
bool any_of(const Range& range, Predicate predicate) {
    return std::any_of(std::begin(range), std::end(range), predicate);
}

}  // namespace agentbox
