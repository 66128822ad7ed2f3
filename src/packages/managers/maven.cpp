// The mirrors and repositories in Maven's settings.xml. A server whose address only a POM gives gets no
// login.

#include "packages/formats.hpp"
#include "packages/registries.hpp"

namespace agentbox::packages {
namespace {

std::string around(std::string_view name, const std::string& elements) {
    return elements.empty() ? "" : fmt::format("<{0}>{1}</{0}>\n", name, elements);
}

class MavenSettings {
public:
    explicit MavenSettings(Registries& registries) : registries_(registries) {
        for (const SettingsFile& file : registries.user.read_all(
                 {"~/.m2/settings.xml", "$MAVEN_HOME/conf/settings.xml", "/etc/maven/settings.xml"})) {
            DataTable& settings = files_.emplace_back(read_xml(file));
            settings.heading = file.path.str();
            for (DataTable& server : tables_at(settings, {"servers", "server"}))
                servers_.emplace(text(server, "id"), std::move(server));
        }
    }

    std::string follow() {
        std::string mirrors;
        std::string profiles;
        std::string active;
        for (const DataTable& settings : files_) {
            for (const DataTable& mirror : tables_at(settings, {"mirrors", "mirror"})) {
                if (text(mirror, "blocked") != "true")
                    mirrors +=
                        around("mirror", copied(mirror, "mirrorOf") + id_and_url(mirror, settings.heading));
            }
            for (const DataTable& profile : tables_at(settings, {"profiles", "profile"}))
                profiles += profile_of(profile, settings.heading);
            for (const DataTable& list : tables_at(settings, {"activeProfiles"})) {
                for (const std::string& id : values_of(list, "activeProfile"))
                    active += xml_element("activeProfile", id);
            }
        }
        if (mirrors.empty() && profiles.empty()) return {};
        return around("settings", around("mirrors", mirrors) + around("profiles", profiles) +
                                      around("activeProfiles", active));
    }

private:
    std::string text(const DataTable& table, const std::string& key) const {
        return registries_.user.with_variables(value_of(table, key), "env.");
    }

    std::string copied(const DataTable& table, const std::string& key) const {
        return xml_element(key, value_of(table, key));
    }

    RegistryLogin login_for(const std::string& id, const std::string& origin) {
        const auto server = servers_.find(id);
        if (server == servers_.end()) return {};
        const auto headers = tables_at(server->second, {"configuration", "httpHeaders", "property"});
        const std::string password = text(server->second, "password");
        if (password.empty() && !headers.empty())
            return {text(headers[0], "value"), "", text(headers[0], "name")};
        if (!password.starts_with('{') || !password.ends_with('}'))
            return RegistryLogin::basic(text(server->second, "username"), password);
        registries_.user.notices.push_back(fmt::format(
            "the password for '{}' in {} is encrypted, and is not used; write it as ${{env.NAME}}", id,
            origin));
        return {};
    }

    std::string id_and_url(const DataTable& table, const std::string& origin) {
        const Registry registry{text(table, "url"), origin, login_for(text(table, "id"), origin)};
        return copied(table, "id") + xml_element("url", registries_.follow(registry));
    }

    /// A profile's properties are left out, since they often hold passwords.
    std::string profile_of(const DataTable& profile, const std::string& origin) {
        std::string elements;
        for (const auto& [list, item] :
             {std::pair("repositories", "repository"), std::pair("pluginRepositories", "pluginRepository")}) {
            std::string items;
            for (const DataTable& repository : tables_at(profile, {list, item})) {
                std::string kinds;
                for (const DataTable& kind : repository.tables) {
                    if (kind.heading == "releases" || kind.heading == "snapshots")
                        kinds += around(kind.heading, copied(kind, "enabled") + copied(kind, "updatePolicy") +
                                                          copied(kind, "checksumPolicy"));
                }
                items += around(item, id_and_url(repository, origin) + kinds);
            }
            elements += around(list, items);
        }
        for (const DataTable& activation : tables_at(profile, {"activation"}))
            elements += around("activation", copied(activation, "activeByDefault"));
        return around("profile", copied(profile, "id") + elements);
    }

    Registries& registries_;
    std::vector<DataTable> files_;  ///< each has its path as its heading
    std::map<std::string, DataTable> servers_;
};

}  // namespace

void follow_maven(Registries& registries) {
    std::string inside = MavenSettings(registries).follow();
    if (!inside.empty()) registries.write_in_home(".m2/settings.xml", std::move(inside));
}

}  // namespace agentbox::packages
