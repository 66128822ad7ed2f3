#include "plan/resolve.hpp"

#include <forward_list>
#include <set>

#include "sys/text.hpp"

namespace agentbox {

Resolved resolve(const FileView& files, std::string_view text, const Path& base) {
    constexpr size_t most_links = 40;
    Resolved resolved{base};
    std::forward_list<std::string> targets;  // what `pending` points into
    std::vector<std::string_view> pending;   // the next component is last
    const auto push = [&](std::string_view path) {
        if (path.starts_with('/')) resolved.path = Path();
        const auto parts = split(path, '/');
        pending.insert(pending.end(), parts.rbegin(), parts.rend());
        if (parts.empty()) pending.emplace_back(".");
    };
    push(text);
    bool missing = false;
    while (!pending.empty()) {
        resolved.path = resolved.path / pending.back();
        pending.pop_back();
        if (missing) continue;
        resolved.info = files.info(resolved.path);
        if (resolved.info.kind == FileKind::symlink && resolved.links.size() < most_links) {
            resolved.links.push_back(resolved.path);
            resolved.path = resolved.path.parent();
            push(targets.emplace_front(files.link_target(resolved.links.back())));
        } else if (resolved.info.kind == FileKind::symlink || !resolved.exists()) {
            if (resolved.info.is_denied) resolved.closed_folder = resolved.path.parent();
            resolved.info = {};
            missing = true;
        }
    }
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
