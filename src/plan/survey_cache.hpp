#pragma once

// What a walk found in one folder is a row of fields. Each starts with a letter for its kind, and ends in a
// NUL. A cache is its version, and then for each folder a path, a stamp, its row and an empty field.

#include "host/host.hpp"

namespace agentbox::survey_cache {

constexpr std::string_view end_of_field("\0", 1);
constexpr std::string_view end_of_row("\0\0", 2);
/// A smaller project is listed faster than its cache is read.
constexpr size_t fewest_entries = 200;

std::string field(char kind, std::string_view text);
std::string_view take_until(std::string_view& text, std::string_view end);
/// Throws if `top` has too many to search.
void require_few_folders(size_t count, const Path& top);

/// The cache of one walk through one project.
class File {
public:
    File(const Host& host, const FileView& files, const Path& top, std::string_view suffix);

    /// Empty if it is missing, cut short or of another build.
    std::string_view rows() const { return std::string_view(stored_).substr(start_); }
    /// Its path, and what to write there.
    std::pair<Path, std::string> with(std::string_view rows) const;

private:
    Path path_;
    std::string version_;
    std::string stored_;
    size_t start_ = 0;
};

}  // namespace agentbox::survey_cache
