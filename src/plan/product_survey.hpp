#pragma once

// The search of a project's dependencies and build products. They can have ten times as many folders as its
// sources, so a start spends one lstat on each, on several CPUs, and lists only those that have changed.

#include "plan/survey.hpp"

namespace agentbox {

struct ProductSurvey {
    std::vector<Path> secrets;         ///< as in a Survey, but for the files that came with a package
    std::vector<Path> executed_links;  ///< symlinks that are, or lie in, what the host may execute
    std::vector<Path> git_folders;     ///< of the dependencies that are clones
    std::vector<Path> closed;
    std::optional<std::pair<Path, std::string>> cache;
};

/// By name alone. A mark such as CACHEDIR.TAG could be planted, to change what the next run masks.
bool is_product_folder(std::string_view name);

/// Walks `roots`, which are the `skipped` folders of the survey of `top`. A stale cache hides nothing here
/// either. Throws if there are too many folders.
ProductSurvey survey_products(const Host& host, const FileView& files, const Path& top,
                              const std::vector<Path>& roots);

}  // namespace agentbox
