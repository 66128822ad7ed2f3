#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox {

struct DiffLine {
    char mark;              ///< ' ', '-' or '+'
    std::string_view text;  ///< with its newline, if it has one
};

struct Hunk {
    size_t old_start = 0;  ///< the number of lines before it
    size_t old_count = 0;
    size_t new_start = 0;
    size_t new_count = 0;
    std::vector<DiffLine> lines;
};

/// The hunks of a unified diff, which point into both texts. They are always right, but for texts built to
/// make the search slow they are not the shortest.
std::vector<Hunk> diff_lines(std::string_view before, std::string_view after);

/// `base` with the edits of both sides. Nothing if they change one line differently, or if one inserts where
/// the other has an edit, since the order would be a guess.
std::optional<std::string> merge_lines(std::string_view base, std::string_view ours, std::string_view theirs);

}  // namespace agentbox
