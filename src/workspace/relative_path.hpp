#pragma once

#include <string>
#include <string_view>

// Paths from the top of a tree: names joined by single slashes, and empty for the top itself.
// As strings they sort each folder before its contents.
namespace agentbox::relative {

inline std::string join(std::string_view folder, std::string_view name) {
    std::string path(folder);
    if (!folder.empty() && !name.empty()) path += '/';
    return path += name;
}

inline std::string parent(std::string_view path) {
    const size_t slash = path.rfind('/');
    return std::string(path.substr(0, slash == std::string_view::npos ? 0 : slash));
}

inline std::string name(std::string_view path) {
    return std::string(path.substr(path.rfind('/') + 1));
}

/// True for the folder itself and everything below it.
inline bool contains(std::string_view folder, std::string_view path) {
    return folder.empty() ||
           (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

/// What follows `folder`, which contains `path`.
inline std::string below(std::string_view folder, std::string_view path) {
    return std::string(path.substr(folder.empty() || path == folder ? folder.size() : folder.size() + 1));
}

/// Whether `path` has this form, and so cannot lead out of the tree.
inline bool is_well_formed(std::string_view path) {
    const std::string framed = "/" + std::string(path) + "/";
    const auto has = [&](std::string_view piece) { return framed.find(piece) != std::string::npos; };
    return path.empty() || !(has("//") || has("/./") || has("/../") || has(std::string_view("\0", 1)));
}

}  // namespace agentbox::relative
