#include "plan/resolve.hpp"

#include <set>

#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Removes the first component from `text`, with the slashes on both sides. Empty if there is none.
std::string_view take_component(std::string_view& text) {
    const auto skip_slashes = [&] { text.remove_prefix(std::min(text.find_first_not_of('/'), text.size())); };
    skip_slashes();
    const std::string_view component = text.substr(0, text.find('/'));
    text.remove_prefix(component.size());
    skip_slashes();
    return component;
}

}  // namespace

Resolved resolve(const FileView& files, std::string_view text, const Path& base) {
    constexpr size_t most_links = 40;
    Resolved resolved{base};
    if (text.starts_with('/')) resolved.path = Path();
    std::string through_link;  // what `text` points into, once a symlink has been met
    do {
        resolved.path.append(take_component(text));
        resolved.info = files.info(resolved.path);
        if (resolved.info.kind == FileKind::symlink && resolved.links.size() < most_links) {
            const std::string target = files.link_target(resolved.links.emplace_back(resolved.path));
            resolved.path = target.starts_with('/') ? Path() : resolved.path.parent();
            through_link = target + '/' + std::string(text);
            text = through_link;
        } else if (resolved.info.kind == FileKind::symlink || !resolved.exists()) {
            if (resolved.info.is_denied) resolved.closed_folder = resolved.path.parent();
            resolved.info = {};
            resolved.path.append(text);
            break;
        }
    } while (!text.empty());
    return resolved;
}

std::vector<Path> expand_glob(const FileView& files, const Path& pattern, const Path& literal_base) {
    // The base is the workspace or the home folder, whose own name may hold "[" or "*".
    const Path base = literal_base.contains(pattern) ? literal_base : Path();
    const std::vector<std::string_view> parts = split(pattern.below(base), '/');
    std::vector<Path> matches;
    std::set<std::pair<Path, size_t>> seen;  // keeps "**/**/**" linear
    std::vector<std::pair<Path, size_t>> pending{{base, 0}};
    while (!pending.empty()) {
        const auto [path, at] = std::move(pending.back());
        pending.pop_back();
        if (!seen.emplace(path, at).second) continue;
        if (at == parts.size()) {
            if (files.info(path).kind != FileKind::missing) matches.push_back(path);
        } else if (files.is_closed(path)) {
            matches.push_back(path);
        } else if (parts[at] == "**") {
            pending.emplace_back(path, at + 1);
            if (at + 1 == parts.size()) continue;  // the folder covers its contents
            for (const DirEntry& entry : files.list(path)) {
                if (entry.kind == FileKind::directory) pending.emplace_back(path / entry.name, at);
            }
        } else {
            pending.emplace_back(path / parts[at], at + 1);
            if (parts[at].find_first_of("*?[\\") == std::string_view::npos) continue;
            for (const DirEntry& entry : files.list(path)) {
                if (name_matches(parts[at], entry.name)) pending.emplace_back(path / entry.name, at + 1);
            }
        }
    }
    return matches;
}

}  // namespace agentbox
