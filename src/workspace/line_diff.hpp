#pragma once

#include <functional>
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

/// A stretch of old lines that gives way to a stretch of new ones.
struct Edit {
    size_t old_begin;
    size_t old_end;
    size_t new_begin;
    size_t new_end;
};

/// The search, which TextParser runs confined. The edits are always right, but for texts built to make the
/// search slow they are not the shortest.
std::vector<Edit> find_edits(std::string_view before_text, std::string_view after_text);
/// Its answers are checked: the two functions below throw unless they lead from the one text to the other.
using FindEdits = std::function<std::vector<Edit>(std::string_view before, std::string_view after)>;

/// The hunks of a unified diff, which point into both texts.
std::vector<Hunk> diff_lines(std::string_view before, std::string_view after, const FindEdits& find);

/// `base` with the edits of both sides. Nothing if they change one line differently, or if one inserts where
/// the other has an edit, since the order would be a guess.
std::optional<std::string> merge_lines(std::string_view base, std::string_view ours, std::string_view theirs,
                                       const FindEdits& find);

}  // namespace agentbox
