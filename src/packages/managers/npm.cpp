// npm, pnpm, Bun and Yarn 1 share npmrc(5). Later Yarns read .yarnrc.yml.

#include "packages/formats.hpp"
#include "packages/registries.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {
namespace {

struct Setting {
    std::string value;
    std::string origin;
};
using Npmrc = std::map<std::string, Setting>;

std::string follow(Registries& registries, const Setting& address, const RegistryLogin& login) {
    return registries.follow(
        {.address = address.value, .origin = address.origin, .login = login, .posts = {"-/npm/v1/security"}});
}

std::string unquoted(std::string_view text) {
    text = trim(text);
    const bool is_quoted =
        text.size() > 1 && contains(std::string_view("\"'"), text.front()) && text.back() == text.front();
    return std::string(is_quoted ? text.substr(1, text.size() - 2)
                                 : trim(text.substr(0, text.find_first_of(";#"))));
}

/// A later place wins.
Npmrc read_npmrc(UserSettings& user) {
    Npmrc npmrc;
    const auto read = [&](const SettingsFile& file, char separator) {
        for (const std::string& line : read_lines(file, "#;")) {
            const size_t mark = line.find(separator);
            if (mark == std::string::npos) continue;
            npmrc[user.with_variables(unquoted(line.substr(0, mark)))] = {
                user.with_variables(unquoted(line.substr(mark + 1))), file.path.str()};
        }
    };
    for (const SettingsFile& file : user.read_all({"~/.yarnrc"})) read(file, ' ');
    for (const SettingsFile& file :
         user.read_all({"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "$NPM_CONFIG_GLOBALCONFIG",
                        "$npm_config_globalconfig", "~/.config/pnpm/rc", "$XDG_CONFIG_HOME/pnpm/rc",
                        "~/.config/pnpm/auth.ini", "$XDG_CONFIG_HOME/pnpm/auth.ini"}))
        read(file, '=');
    if (const auto file = user.read_chosen({"$npm_config_userconfig", "$NPM_CONFIG_USERCONFIG", "~/.npmrc"}))
        read(*file, '=');
    constexpr std::string_view start = "npm_config_";
    for (const auto& [name, value] : user.variables()) {
        if (!lower_case(name).starts_with(start) || value.empty()) continue;
        const std::string key = name.substr(start.size());
        npmrc[key.starts_with("//") ? key : lower_case(key)] = {value, name};
    }
    return npmrc;
}

/// By their addresses, which are written "//host/path/".
std::map<std::string, RegistryLogin> logins_in(const Npmrc& npmrc) {
    std::map<std::string, RegistryLogin> logins;
    for (const auto& [key, setting] : npmrc) {
        const size_t colon = key.rfind(':');
        if (!key.starts_with("//") || colon == std::string::npos || setting.value.empty()) continue;
        const std::string written = key.substr(0, colon);
        const std::string place = written.ends_with('/') ? written : written + '/';
        const std::string kind = key.substr(colon + 1);
        const auto user = npmrc.find(written + ":username");
        if (kind == "_authToken") logins[place] = RegistryLogin::bearer(setting.value);
        if (kind == "_auth") logins.emplace(place, RegistryLogin{setting.value, "Basic "});
        if (kind == "_password" && user != npmrc.end())
            logins.emplace(place,
                           RegistryLogin::basic(user->second.value, from_base64(setting.value).value_or("")));
    }
    return logins;
}

std::string place_of(const std::string& address) {
    return address.substr(address.find(':') + 1) + (address.ends_with('/') ? "" : "/");
}

void follow_npmrc(Registries& registries) {
    const Npmrc npmrc = read_npmrc(registries.user);
    const auto logins = logins_in(npmrc);
    auto unused = logins;
    std::string inside;
    const auto add_placeholder = [&](const std::string& address) {
        inside += fmt::format("{}:_authToken={}\n", place_of(address), placeholder_token);
    };
    for (const auto& [key, setting] : npmrc) {
        if (key == "cafile") registries.trust(setting.value);
        if ((key != "registry" && !name_matches("@*:registry", key)) || setting.value.empty()) continue;
        RegistryLogin login;
        for (const auto& [place, each] : logins) {  // the longest comes last
            if (!place_of(setting.value).starts_with(place)) continue;
            login = each;
            unused.erase(place);
        }
        std::string address = follow(registries, setting, login);
        if (!address.ends_with('/')) address += '/';  // or npm would not find the placeholder
        inside += fmt::format("{}={}\n", key, address);
        if (!login.secret.empty()) add_placeholder(address);
    }
    // It is usual to log in at home, and for the project to say which scope lives there.
    for (const auto& [place, login] : unused)
        add_placeholder(follow(registries, {"https:" + place, "your npmrc"}, login));
    if (!inside.empty())
        registries.set("NPM_CONFIG_GLOBALCONFIG", registries.write_in_home(".npmrc", inside));
}

RegistryLogin yarn_login(const UserSettings& user, const DataTable& table) {
    const std::string token = user.with_variables(value_of(table, "npmAuthToken"));
    const std::string pair = user.with_variables(value_of(table, "npmAuthIdent"));
    if (!token.empty()) return RegistryLogin::bearer(token);
    return {pair.find(':') == std::string::npos ? pair : to_base64(pair), "Basic "};
}

void follow_yarnrc(Registries& registries) {
    UserSettings& user = registries.user;
    const SettingsFile file = user.read_chosen({"~/.yarnrc.yml"}).value_or(SettingsFile());
    const std::string origin = file.text.empty() ? "YARN_NPM_REGISTRY_SERVER" : file.path.str();
    DataTable top = read_yaml(file);
    for (const auto& [key, name] : {std::pair("npmRegistryServer", "YARN_NPM_REGISTRY_SERVER"),
                                    std::pair("npmAuthToken", "YARN_NPM_AUTH_TOKEN")}) {
        if (!user.variable(name).empty()) top.values[key] = {user.variable(name)};
    }
    registries.trust(value_of(top, "httpsCaFilePath"));
    // The first login for an address is the one that the gate keeps, so these go before the general one.
    for (const DataTable& each : tables_at(top, {"npmRegistries", ""}))
        follow(registries, {(each.heading.starts_with("//") ? "https:" : "") + each.heading, origin},
               yarn_login(user, each));
    const auto server_of = [&](const DataTable& table, const std::string& otherwise) {
        const std::string server = user.with_variables(value_of(table, "npmRegistryServer"));
        const RegistryLogin login = yarn_login(user, table);
        if (server.empty() && login.secret.empty()) return std::string();
        return in_quotes(follow(registries, {server.empty() ? otherwise : server, origin}, login));
    };
    const std::string usual = "https://registry.yarnpkg.com";
    const std::string general = user.with_variables(value_of(top, "npmRegistryServer"));
    std::string inside;
    for (const DataTable& scope : tables_at(top, {"npmScopes", ""})) {
        const std::string server = server_of(scope, general.empty() ? usual : general);
        if (!server.empty())
            inside += fmt::format("  {}: {{npmRegistryServer: {}}}\n", in_quotes(scope.heading), server);
    }
    if (!inside.empty()) inside.insert(0, "npmScopes:\n");
    if (const std::string server = server_of(top, usual); !server.empty())
        inside += fmt::format("npmRegistryServer: {}\n", server);
    if (!inside.empty()) registries.write_in_home(".yarnrc.yml", inside);
}

}  // namespace

void follow_npm(Registries& registries) {
    registries.trust(registries.user.variable("NODE_EXTRA_CA_CERTS"));
    follow_npmrc(registries);
    follow_yarnrc(registries);
}

}  // namespace agentbox::packages
