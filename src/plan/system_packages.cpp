// What is installed, and what could be. A repository's address often holds a login, so the files that name
// repositories are copied without it.

#include "plan/system_files.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

// These come with packages and bear on no choice of version, so no start need read them.
constexpr std::string_view stock_apt_settings[] = {
    "??auto*",     "*appstream*", "*command-not-found", "*debconf",   "*listchanges",
    "*packagekit", "*periodic",   "*unattended*",       "??update-*", "docker-*"};

std::string without_logins(std::string_view text) {
    return without_secret_url_parts(filter_lines(text, [](std::string_view line) {
        const size_t free_text = line.starts_with("XferCommand") ? 0 : line.find('#');
        return free_text == std::string_view::npos || !may_hold_credential(line.substr(free_text));
    }));
}

/// Whole settings that bear on which version apt would choose. Proxies and logins are under Acquire.
std::string apt_choices(std::string_view text) {
    return filter_lines(text, [](std::string_view line) {
        return line.starts_with("APT::") && line.ends_with("\";") && std::ranges::count(line, ';') == 1 &&
               line.find('{') == std::string_view::npos && !may_hold_credential(line);
    });
}

/// A list is named after its address, less the user and password.
void show_apt_lists(Draft& draft) {
    const Path lists("/var/lib/apt/lists");
    const std::vector<DirEntry> entries = draft.files.list(lists);
    const auto is_revealing = [](const DirEntry& entry) {
        const std::string name = replaced(entry.name, "%5f", "-");  // an '_' of the address
        return without_tokens(name) != name || entry.name.find_first_of("?@") != std::string::npos;
    };
    if (!any_of(entries, is_revealing)) return show_system_path(draft, lists.parent());
    show_system_path(draft, lists.parent() / "extended_states");
    for (const DirEntry& entry : entries) {
        if (entry.kind == FileKind::file && !is_revealing(entry)) show_system_path(draft, lists / entry.name);
    }
}

void show_apt(Draft& draft) {
    const Path apt("/etc/apt");
    if (draft.files.info(apt).kind == FileKind::missing) return;
    show_apt_lists(draft);
    copy_system_file(draft, apt / "sources.list", without_logins);
    copy_system_files(draft, apt / "sources.list.d", {"*.list", "*.sources"}, without_logins);
    copy_system_files(draft, apt / "mirrors", {"*.list"}, without_logins);
    copy_system_file(draft, apt / "preferences", without_logins);
    copy_system_file(draft, apt / "apt.conf", apt_choices);
    const size_t mounts_before = draft.plan.mounts.size();
    copy_system_files(draft, apt / "preferences.d", {"*"}, without_logins);
    const bool has_preferences = draft.plan.mounts.size() > mounts_before;
    for (const DirEntry& entry : draft.files.list(apt / "apt.conf.d")) {
        if (!matches_any(stock_apt_settings, entry.name))
            copy_system_file(draft, apt / "apt.conf.d" / entry.name, apt_choices);
    }
    if (!draft.plan.abilities.has_namespaces) return;
    std::erase_if(draft.plan.mounts, [&](const Mount& mount) {
        return mount.content.empty() && mount.kind == MountKind::file &&
               mount.target.parent() == apt / "apt.conf.d";
    });
    // apt complains if it cannot write its cache, or if a folder that it reads is missing.
    draft.add_file(apt / "apt.conf.d/agentbox",
                   fmt::format("Dir::Cache::pkgcache \"\";\nDir::Cache::srcpkgcache \"\";\n{}",
                               has_preferences ? "" : "Dir::Etc::PreferencesParts \"/dev/null\";\n"));
}

}  // namespace

void show_package_database(Draft& draft, const std::function<bool(std::string_view)>& is_in_etc) {
    show_system_path(draft, Path("/var/lib/rpm"));
    if (is_in_etc("dpkg")) {
        for (const char* path : {"/var/lib/dpkg", "/etc/dpkg/origins"}) show_system_path(draft, Path(path));
    }
    if (is_in_etc("apt")) show_apt(draft);
    if (is_in_etc("apk")) {  // its database lies under /lib
        for (const char* path : {"/var/cache/apk", "/etc/apk/keys"}) show_system_path(draft, Path(path));
        copy_system_files(draft, Path("/etc/apk"), {"arch", "world", "repositories"}, without_logins);
    }
    if (is_in_etc("pacman.conf")) {
        show_system_path(draft, Path("/var/lib/pacman"));
        for (const char* path : {"/etc/pacman.conf", "/etc/pacman.d/mirrorlist"})
            copy_system_file(draft, Path(path), without_logins);
    }
}

}  // namespace agentbox
