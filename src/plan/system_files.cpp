#include "plan/system_files.hpp"

#include "git/keys.hpp"
#include "sys/lines.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

constexpr std::string_view reason = "the harmless parts of the system";
constexpr std::string_view credential_words[] = {"pass", "token", "secret", "auth", "key=", "credential"};

}  // namespace

void show_system_path(Draft& draft, const Path& path) {
    const Resolved entry = resolve(draft.files, path.str());
    if (entry.info.kind != FileKind::file && !entry.is_folder()) return;
    if (draft.sensitive.objection(entry.path)) return;
    if (!draft.is_shown(entry.path)) {
        Mount& mount = draft.show(entry, reason);
        mount.is_system = entry.path == path || Path("/etc").contains(entry.path);
        if (draft.plan.abilities.has_namespaces) mount.target = path;
        return;
    }
    // The time zone's name is read from the link, and US/Eastern is itself a link to America/New_York.
    const bool leads_to_shown_link = entry.links.size() == 2 && entry.links[0] == path &&
                                     draft.is_shown(entry.links[1]) &&
                                     path.parent() / draft.files.link_target(path) == entry.links[1];
    draft.link(path, leads_to_shown_link ? entry.links[1] : entry.path);
}

std::optional<std::string> read_public_file(const Draft& draft, const Resolved& file) {
    // A root caller could read more than its sandbox may.
    if (file.info.kind != FileKind::file || (file.info.mode & S_IROTH) == 0 || draft.is_redirected(file))
        return std::nullopt;
    for (Path up = file.path.parent(); !up.is_root(); up = up.parent()) {
        if ((draft.files.info(up).mode & S_IXOTH) == 0) return std::nullopt;
    }
    if (!Path("/etc/ssh").contains(file.path) && draft.sensitive.objection(file.path)) return std::nullopt;
    auto text = draft.files.read(file.path);
    return text && text->find("PRIVATE KEY") == std::string::npos ? text : std::nullopt;
}

void copy_system_file(Draft& draft, const Path& path, const TextFilter& filter) {
    const Resolved file = resolve(draft.files, path.str());
    const auto text = read_public_file(draft, file);
    if (!text) return;
    std::string shown = filter ? filter(*text) : *text;
    if (draft.plan.abilities.has_namespaces) {
        draft.add_file(path, std::move(shown));
    } else if (shown == *text && !draft.is_shown(file.path)) {
        draft.show(file, reason);
    }
}

void copy_system_files(Draft& draft, const Path& folder, std::initializer_list<std::string_view> patterns,
                       const TextFilter& filter) {
    const Resolved found = resolve(draft.files, folder.str());
    if (!found.is_folder()) return;
    for (const DirEntry& entry : draft.files.list(found.path)) {
        if (matches_any(patterns, entry.name)) copy_system_file(draft, folder / entry.name, filter);
    }
    if (!draft.plan.abilities.has_namespaces)
        draft.plan.landlock.rules.push_back(
            {.path = found.path, .kind = PathRule::Kind::list, .optional = true});
}

bool may_hold_credential(std::string_view text) {
    const std::string lower = lower_case(text);
    return any_of(credential_words,
                  [&](std::string_view word) { return lower.find(word) != std::string::npos; }) ||
           without_tokens(text) != text || without_secret_url_parts(text) != text;
}

std::string without_secret_url_parts(std::string_view text) {
    std::string rest = git::without_url_credentials(text);
    for (size_t at = 0; (at = rest.find("://", at)) != std::string::npos;) {
        at += 3;
        const std::string url = rest.substr(at, rest.find_first_of(" \t\r\n", at) - at);
        // An '@' that is left ends a password that should have been escaped.
        const bool is_malformed = url.find('@') != std::string::npos;
        rest.replace(at, url.size(), is_malformed ? "hidden" : without_tokens(url.substr(0, url.find('?'))));
    }
    return rest;
}

std::string filter_lines(std::string_view text, const std::function<bool(std::string_view)>& keeps) {
    std::string rest;
    for (const std::string_view line : lines_of(text)) {
        if (keeps(trim(line))) rest += line;
    }
    return rest;
}

}  // namespace agentbox
