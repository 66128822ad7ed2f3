// The channels in condarc, which conda, mamba and micromamba share.

#include "packages/formats.hpp"
#include "packages/registries.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {

void follow_conda(Registries& registries) {
    UserSettings& user = registries.user;
    const Netrc netrc = Netrc::of_user(user);
    // A channel's name passes unchanged.
    const auto follow = [&](const Words& entries, const std::string& origin) {
        Words followed;
        for (const std::string& entry : entries)
            followed.push_back(registries.follow(
                {.address = user.with_variables(entry), .origin = origin, .netrc = &netrc}));
        return followed;
    };

    // The most important file comes first, and its list goes before that of a later one.
    std::map<std::string, Words> lists;
    std::map<std::string, std::string> values;
    std::map<std::string, std::map<std::string, std::string>> maps;
    for (const SettingsFile& file : user.read_all(
             {"$CONDARC", "$MAMBARC", "~/.mambarc", "~/.condarc", "~/.conda/condarc", "~/.conda/.condarc",
              "~/.config/conda/condarc", "~/.config/conda/.condarc", "$XDG_CONFIG_HOME/conda/condarc",
              "$XDG_CONFIG_HOME/conda/.condarc", "$CONDA_ROOT/.condarc", "$MAMBA_ROOT_PREFIX/.condarc",
              "/etc/conda/condarc.d/*.y*ml", "/etc/conda/condarc", "/etc/conda/.condarc"})) {
        const DataTable top = read_yaml(file);
        const std::string& origin = file.path.str();
        for (const char* key : {"channels", "default_channels"}) {
            for (const std::string& entry : follow(values_of(top, key), origin)) lists[key].push_back(entry);
        }
        for (const char* key : {"channel_alias", "channel_priority"}) {
            for (const std::string& entry : follow(values_of(top, key), origin))
                values.emplace(key, in_quotes(entry));
        }
        for (const std::string key : {"custom_channels", "custom_multichannels", "mirrored_channels"}) {
            for (const DataTable& table : tables_at(top, {key})) {
                for (const auto& [name, entries] : table.values) {
                    const Words followed = follow(entries, origin);
                    if (followed.empty()) continue;
                    maps[key].emplace(
                        name, key == "custom_channels" ? in_quotes(followed.front()) : in_brackets(followed));
                }
            }
        }
        if (const std::string file_name = value_of(top, "ssl_verify");
            file_name.find('/') != std::string::npos)
            registries.trust(file_name);
    }
    for (const char* name : {"CONDA_CHANNELS", "CONDA_DEFAULT_CHANNELS", "CONDA_CHANNEL_ALIAS"})
        registries.set(name, fmt::to_string(fmt::join(
                                 follow(words_of(replaced(user.variable(name), ",", " ")), name), ",")));
    for (const char* name : {"CONDA_SSL_VERIFY", "REQUESTS_CA_BUNDLE"}) {
        if (user.variable(name).starts_with('/')) registries.trust(user.variable(name));
    }

    // An installation of conda has certificates of its own, which lack the gate's.
    std::string condarc = fmt::format("ssl_verify: {}/ca-certificates.pem\n", inside::own);
    for (const auto& [key, entries] : lists) condarc += fmt::format("{}: {}\n", key, in_brackets(entries));
    for (const auto& [key, value] : values) condarc += fmt::format("{}: {}\n", key, value);
    for (const auto& [key, entries] : maps) {
        condarc += key + ":\n";
        for (const auto& [name, value] : entries)
            condarc += fmt::format("  {}: {}\n", in_quotes(name), value);
    }
    registries.write("/etc/conda/.condarc", condarc);
}

}  // namespace agentbox::packages
