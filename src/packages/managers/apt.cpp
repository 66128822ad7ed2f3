// apt's sources, as sources.list(5) and apt_auth.conf(5) describe them. Every sandbox already has a copy of
// the sources without their logins.

#include "packages/formats.hpp"
#include "packages/registries.hpp"
#include "plan/patterns.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {
namespace {

using ecosystems::Regex;

/// The first group of each match, in a file's lines that are not comments.
Words matches_in(const SettingsFile& file, const std::string& pattern) {
    Words found;
    const std::string text = fmt::to_string(fmt::join(read_lines(file), "\n"));
    for (const Words& groups : Regex(pattern).matches(text)) found.push_back(groups.front());
    return found;
}

/// Those of a file in the deb822 form, where an empty line ends a source.
Words addresses_in_stanzas(const SettingsFile& file) {
    Words addresses;
    const std::string text = replaced(ecosystems::clean_text(file.text), "\n\n", "\f");
    for (const std::string_view stanza : split(text, '\f')) {
        if (Regex(R"((?i)^Enabled:\s*no)").occurs_in(stanza)) continue;
        for (const Words& groups : Regex(R"((?i)^URIs:(.*(?:\n[ \t].*)*))").matches(stanza)) {
            for (std::string& address : words_of(groups.front())) addresses.push_back(std::move(address));
        }
    }
    return addresses;
}

}  // namespace

void follow_apt(Registries& registries) {
    UserSettings& user = registries.user;
    const Netrc logins(user.read_all({"/etc/apt/auth.conf", "/etc/apt/auth.conf.d/*.conf"}), true);
    const auto follow = [&](const SettingsFile& file, const Words& addresses) {
        for (const std::string& address : addresses) {
            if (address.starts_with("http"))
                registries.follow({.address = address, .origin = file.path.str(), .netrc = &logins});
        }
    };
    for (const SettingsFile& file :
         user.read_all({"/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list"}))
        follow(file, matches_in(file, R"(^deb(?:-src)?\s+(?:\[[^\]]*\]\s*)?(\S+))"));
    for (const SettingsFile& file : user.read_all({"/etc/apt/sources.list.d/*.sources"}))
        follow(file, addresses_in_stanzas(file));
    for (const SettingsFile& file : user.read_all({"/etc/apt/mirrors/*.list"}))
        follow(file, matches_in(file, R"(^(\S+))"));
    for (const SettingsFile& file : user.read_all({"/etc/apt/apt.conf", "/etc/apt/apt.conf.d/*"})) {
        for (const std::string& path : matches_in(file, R"re((?i)^Acquire::https::\S*CaInfo\s+"([^"]+)")re"))
            registries.trust(path);
    }

    // The keys that the sources are signed with are public.
    for (SettingsFile& key : user.read_all({"/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d/*.gpg",
                                            "/etc/apt/trusted.gpg.d/*.asc", "/etc/apt/keyrings/*.gpg",
                                            "/etc/apt/keyrings/*.asc"}))
        registries.write(key.path.str(), std::move(key.text));
    // The command is not root, so the lists go into HOME. apt makes the folders below Dir::State and
    // Dir::Cache.
    registries.write("/etc/apt/apt.conf.d/agentbox-downloads", fmt::format(R"(Dir::State "{0}/home";
Dir::State::Lists ".cache/apt/lists/";
Dir::State::status "/var/lib/dpkg/status";
Dir::State::extended_states "/var/lib/apt/extended_states";
Dir::Cache "{0}/home";
Dir::Cache::Archives ".cache/apt/archives/";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Acquire::https::CaInfo "{0}/ca-certificates.pem";
)",
                                                                           inside::own));
}

}  // namespace agentbox::packages
