// Go's module proxies and checksum database, as `go help environment` describes them.

#include "packages/formats.hpp"
#include "packages/registries.hpp"

namespace agentbox::packages {

void follow_go(Registries& registries) {
    UserSettings& user = registries.user;
    std::map<std::string, std::string> saved;
    if (const auto file = user.read_chosen({"$GOENV", "$XDG_CONFIG_HOME/go/env", "~/.config/go/env"})) {
        for (const std::string& line : read_lines(*file))
            saved[line.substr(0, line.find('='))] = line.substr(line.find('=') + 1);
    }
    const auto setting = [&](const std::string& name) {
        return user.variable(name).empty() ? saved[name] : user.variable(name);
    };
    const Netrc netrc = Netrc::of_user(user);
    const auto follow = [&](const std::string& entry, const char* origin) {
        // Go takes a bare host for https. The other words are "direct" and "off".
        const bool is_bare = entry.find('.') != std::string::npos && entry.find(":/") == std::string::npos &&
                             !entry.starts_with('/');
        const std::string address = is_bare ? "https://" + entry : entry;
        // It sends what is in .netrc only over TLS.
        return registries.follow({.address = address,
                                  .origin = origin,
                                  .netrc = address.starts_with("https:") ? &netrc : nullptr});
    };

    const std::string list = setting("GOPROXY");
    std::string proxies;
    for (size_t start = 0; start < list.size();) {
        const size_t end = std::min(list.find_first_of(",|", start), list.size());
        for (const std::string& entry : words_of(list.substr(start, end - start)))
            proxies += follow(entry, "GOPROXY");
        proxies += list.substr(end, 1);
        start = end + 1;
    }
    registries.set("GOPROXY", proxies);

    Words database = words_of(setting("GOSUMDB"));  // NAME[+KEY] [URL]
    if (database.size() == 1) follow(database[0].substr(0, database[0].find('+')), "GOSUMDB");
    if (database.size() > 1) database = {database[0], follow(database[1], "GOSUMDB")};
    registries.set("GOSUMDB", fmt::to_string(fmt::join(database, " ")));
    // Without these Go would tell the public servers the names of private modules.
    for (const char* name : {"GOPRIVATE", "GONOPROXY", "GONOSUMDB"}) registries.set(name, setting(name));
}

}  // namespace agentbox::packages
