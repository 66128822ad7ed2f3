// pip and uv. Each reads a file under /etc last, so a project's own settings come first inside, as outside.

#include "packages/formats.hpp"
#include "packages/registries.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {
namespace {

class Indexes {
public:
    explicit Indexes(Registries& registries)
        : registries_(registries), user_(registries.user), netrc_(Netrc::of_user(user_)) {}

    void follow_pip_conf() {
        std::vector<SettingsFile> files = user_.read_all({"/etc/xdg/pip/pip.conf", "/etc/pip.conf"});
        // That variable's file takes the place of the user's, and /dev/null of all.
        const std::string chosen = user_.variable("PIP_CONFIG_FILE");
        if (chosen == "/dev/null") return;
        for (SettingsFile& file :
             user_.read_all(chosen.empty() ? Words{"~/.pip/pip.conf", in_config_folder("pip/pip.conf")}
                                           : Words{"$PIP_CONFIG_FILE"}))
            files.push_back(std::move(file));

        std::map<std::string, std::map<std::string, std::pair<std::string, Path>>> sections;
        for (const SettingsFile& file : files) {
            for (const DataTable& section : read_ini(file).tables) {
                for (const auto& [key, value] : section.values)
                    sections[section.heading][key] = {value.front(), file.path};
            }
        }
        std::string inside;
        for (const auto& [heading, settings] : sections) {
            std::string lines;
            for (const auto& [key, setting] : settings) {
                const auto& [value, file] = setting;
                if (key == "cert") registries_.trust(value);
                if (key == "trusted-host")
                    lines += fmt::format("{} = {}\n", key, fmt::join(words_of(value), " "));
                if (key == "index-url" || key == "extra-index-url" || key == "find-links")
                    lines += fmt::format("{} = {}\n", key,
                                         fmt::join(follow_all(words_of(value), file.str()), " "));
            }
            if (!lines.empty()) inside += fmt::format("[{}]\n{}", heading, lines);
        }
        if (!inside.empty()) registries_.write("/etc/pip.conf", inside);
    }

    void follow_uv_toml() {
        std::map<std::string, std::string> keys;
        std::string indexes;
        const Words places = user_.variable("UV_CONFIG_FILE").empty()
                                 ? Words{in_config_folder("uv/uv.toml"), "/etc/uv/uv.toml"}
                                 : Words{"$UV_CONFIG_FILE"};
        for (const SettingsFile& file : user_.read_all(places)) {
            const DataTable top = read_toml(file);
            add_uv_keys(keys, "", top, file.path.str());
            for (const DataTable& pip : tables_at(top, {"pip"}))
                add_uv_keys(keys, "pip.", pip, file.path.str());
            for (const DataTable& index : tables_at(top, {"index"})) {
                const std::string name = value_of(index, "name");
                indexes += fmt::format("[[index]]\nurl = {}\n",
                                       in_quotes(follow(value_of(index, "url"), file.path.str(), name)));
                if (!name.empty()) indexes += fmt::format("name = {}\n", in_quotes(name));
                if (value_of(index, "format") == "flat") indexes += "format = \"flat\"\n";
                for (const char* flag : {"default", "explicit"}) {
                    if (value_of(index, flag) == "true") indexes += fmt::format("{} = true\n", flag);
                }
            }
        }
        std::string inside;
        for (const auto& [key, value] : keys) inside += fmt::format("{} = {}\n", key, value);
        if (!inside.empty() || !indexes.empty()) registries_.write("/etc/uv/uv.toml", inside + indexes);
    }

    void follow_variables() {
        for (const char* name : {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "UV_INDEX_URL",
                                 "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX"})
            registries_.set(name,
                            fmt::to_string(fmt::join(follow_all(words_of(user_.variable(name)), name), " ")));
        registries_.set("PIP_TRUSTED_HOST", user_.variable("PIP_TRUSTED_HOST"));
        for (const char* name : {"PIP_CERT", "REQUESTS_CA_BUNDLE"}) registries_.trust(user_.variable(name));
    }

private:
    std::string in_config_folder(std::string_view name) const {
        return fmt::format(
            "{}/{}", user_.variable("XDG_CONFIG_HOME").empty() ? "~/.config" : "$XDG_CONFIG_HOME", name);
    }

    /// uv takes the login for an index with a `name` from variables of that name.
    std::string follow(const std::string& address, const std::string& origin, const std::string& name) {
        std::string variable = "UV_INDEX_";
        for (const unsigned char each : name)
            variable += std::isalnum(each) != 0 ? static_cast<char>(std::toupper(each)) : '_';
        const auto login = RegistryLogin::basic(user_.variable(variable + "_USERNAME"),
                                                user_.variable(variable + "_PASSWORD"));
        return registries_.follow({address, origin, login, &netrc_, {"simple", "+simple"}});
    }

    /// Each is ADDRESS or NAME=ADDRESS.
    Words follow_all(Words entries, const std::string& origin) {
        for (std::string& entry : entries) {
            const size_t equals = entry.find('=');
            const std::string name = equals < entry.find('/') ? entry.substr(0, equals) : "";
            entry = name.empty() ? follow(entry, origin, "")
                                 : fmt::format("{}={}", name, follow(entry.substr(equals + 1), origin, name));
        }
        return entries;
    }

    void add_uv_keys(std::map<std::string, std::string>& keys, const std::string& start,
                     const DataTable& table, const std::string& origin) {
        if (const std::string address = value_of(table, "index-url"); !address.empty())
            keys.emplace(start + "index-url", in_quotes(follow(address, origin, "")));
        for (const char* key : {"extra-index-url", "find-links"}) {
            if (table.values.contains(key))
                keys.emplace(start + key, in_brackets(follow_all(values_of(table, key), origin)));
        }
    }

    Registries& registries_;
    UserSettings& user_;
    const Netrc netrc_;
};

}  // namespace

void follow_pypi(Registries& registries) {
    Indexes indexes(registries);
    indexes.follow_variables();
    indexes.follow_uv_toml();
    indexes.follow_pip_conf();
}

}  // namespace agentbox::packages
