#include "packages/user_settings.hpp"

#include "plan/patterns.hpp"
#include "plan/sensitive.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {

UserSettings::UserSettings(const Policy& policy, const Host& host) : host_(host) {
    const FileView& files = *host.files;
    const SensitivePaths sensitive(host);
    const Path workspace =
        resolve(files, host.expand(policy.workspace.path, host.current_folder.value_or(Path())).str()).path;
    // Started from the home folder, there is no project, and what lies there is the user's own.
    for (Path up = workspace; !sensitive.covers_a_home(up); up = up.parent()) {
        if (up == workspace || files.info(up / ".git").kind != FileKind::missing) untrusted_.push_back(up);
    }
    for (const Grant& grant : policy.filesystem.write)
        untrusted_.push_back(resolve(files, host.expand(grant.path, workspace).str()).path);
}

std::string UserSettings::any_variable(const Words& names) const {
    for (const std::string& name : names) {
        if (std::string value = variable(name); !value.empty()) return value;
    }
    return {};
}

std::string UserSettings::with_variables(const std::string& text, const std::string& mark) const {
    const std::string opening = "${" + mark;
    const size_t start = text.find(opening);
    const size_t end = text.find('}', start);
    if (end == std::string::npos) return text;
    std::string name = text.substr(start + opening.size(), end - start - opening.size());
    // npm writes ${NAME?} for one that may be unset, and Yarn ${NAME:-FALLBACK}.
    const size_t dash = name.find('-');
    const std::string fallback = dash == std::string::npos ? "" : name.substr(dash + 1);
    const std::string value = variable(name.substr(0, name.find_first_of("?:-")));
    return text.substr(0, start) + (value.empty() ? fallback : value) +
           with_variables(text.substr(end + 1), mark);
}

std::optional<Path> UserSettings::expand(const std::string& place) const {
    std::string text = place;
    if (place.starts_with('$')) {
        const size_t slash = std::min(place.find('/'), place.size());
        const std::string value = variable(place.substr(1, slash - 1));
        if (value.empty()) return std::nullopt;
        text = value + place.substr(slash);
    }
    if (text.empty()) return std::nullopt;
    return host_.expand(text, host_.current_folder.value_or(Path()));
}

bool UserSettings::is_users_own(const Path& named, const Resolved& found) {
    const auto is_untrusted = [&](const Path& path) {
        return any_of(untrusted_, [&](const Path& folder) { return folder.contains(path); });
    };
    if (!is_untrusted(found.path) && !any_of(found.links, is_untrusted)) return true;
    const std::string line = fmt::format(
        "{} is not followed, since the project or the sandbox could change it; move it, or use --allow-net",
        named);
    if (!contains(notices, line)) notices.push_back(line);
    return false;
}

std::optional<Path> UserSettings::find(const std::string& place) {
    const auto path = expand(place);
    if (!path) return std::nullopt;
    const Resolved found = resolve(*host_.files, path->str());
    if (found.info.kind != FileKind::file || !is_users_own(*path, found)) return std::nullopt;
    return found.path;
}

std::vector<SettingsFile> UserSettings::read_all(const Words& places) {
    std::vector<SettingsFile> all;
    for (const std::string& place : places) {
        const auto pattern = expand(place);
        if (!pattern) continue;
        std::vector<Path> paths{*pattern};
        if (place.find('*') != std::string::npos)
            paths = expand_glob(*host_.files, *pattern, pattern->parent());
        std::ranges::sort(paths, {}, &Path::str);
        for (const Path& path : paths) {
            const auto real = find(path.str());
            auto text = real ? host_.files->read_large(*real) : std::nullopt;
            if (text) all.push_back({path, std::move(*text)});
        }
    }
    return all;
}

std::optional<SettingsFile> UserSettings::read_chosen(const Words& places) {
    for (const std::string& place : places) {
        if (!expand(place)) continue;
        std::vector<SettingsFile> found = read_all({place});
        if (found.empty()) break;
        return std::move(found.front());
    }
    return std::nullopt;
}

}  // namespace agentbox::packages
