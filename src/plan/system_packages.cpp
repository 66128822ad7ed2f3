// What is installed, and what could be. A repository's address often holds a login, so the files that name
// repositories are copied without it.

#include "plan/system_files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

// These come with packages and bear on no choice of version, so no start need read them.
constexpr std::string_view stock_apt_settings[] = {
    "??auto*",     "*appstream*", "*command-not-found", "*debconf",   "*listchanges",
    "*packagekit", "*periodic",   "*unattended*",       "??update-*", "docker-*"};

std::string without_logins(std::string_view text) {
    return without_url_credentials(filter_lines(text, [](std::string_view line) {
        const bool is_free_text = line.starts_with('#') || line.starts_with("XferCommand");
        return !is_free_text || !may_hold_credential(line);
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
        return holds_token(entry.name) || entry.name.find_first_of("?@") != std::string::npos;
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
    copy_system_files(draft, apt / "sources.list.d", "*.list", without_logins);
    copy_system_files(draft, apt / "sources.list.d", "*.sources", without_logins);
    copy_system_files(draft, apt / "mirrors", "*.list", without_logins);
    copy_system_file(draft, apt / "preferences", without_logins);
    copy_system_file(draft, apt / "apt.conf", apt_choices);
    const size_t preferences = copy_system_files(draft, apt / "preferences.d", "*", without_logins);
    for (const DirEntry& entry : draft.files.list(apt / "apt.conf.d")) {
        if (!matches_any(stock_apt_settings, entry.name))
            copy_system_file(draft, apt / "apt.conf.d" / entry.name, apt_choices);
    }
    if (!draft.plan.has_namespaces()) return;
    std::erase_if(draft.plan.mounts, [&](const Mount& mount) {
        return mount.content.empty() && mount.kind == MountKind::file &&
               mount.target.parent() == apt / "apt.conf.d";
    });
    // apt complains if one of these folders is missing, or if it cannot write its cache.
    if (preferences == 0) draft.add_file(apt / "preferences.d/agentbox", "");
    draft.add_file(apt / "apt.conf.d/agentbox",
                   "Dir::Cache::pkgcache \"\";\nDir::Cache::srcpkgcache \"\";\n");
}

}  // namespace

void show_package_database(Draft& draft) {
    // apk's lies under /lib.
    for (const char* database : {"/var/lib/dpkg", "/var/lib/rpm", "/var/lib/pacman", "/var/cache/apk",
                                 "/etc/dpkg/origins", "/etc/apk/keys"})
        show_system_path(draft, Path(database));
    show_apt(draft);
    for (const char* name : {"apk/arch", "apk/world"}) copy_system_file(draft, Path("/etc") / name);
    for (const char* name : {"apk/repositories", "pacman.conf", "pacman.d/mirrorlist"})
        copy_system_file(draft, Path("/etc") / name, without_logins);
}

}  // namespace agentbox
