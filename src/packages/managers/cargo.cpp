// Cargo's registries and source replacement.

#include "packages/formats.hpp"
#include "packages/registries.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {
namespace {

struct Named {
    std::string index;
    std::string token;
    std::string origin;
};

/// An index is a git repository, unless its address starts with "sparse+".
std::string follow_index(Registries& registries, const Named& named) {
    constexpr std::string_view sparse = "sparse+";
    if (!named.index.starts_with(sparse))
        return registries.follow(
            {.address = named.index, .origin = named.origin, .posts = {"git-upload-pack"}});
    return std::string(sparse) + registries.follow({.address = named.index.substr(sparse.size()),
                                                    .origin = named.origin,
                                                    .login = {named.token, ""},
                                                    .index_names = {"index"}});
}

/// A variable spells "my-registry" as MY_REGISTRY.
void add_variables(const UserSettings& user, std::map<std::string, Named>& all) {
    constexpr std::string_view start = "CARGO_REGISTRIES_";
    constexpr size_t ending = std::string_view("_INDEX").size();
    for (const auto& [variable, value] : user.variables()) {
        const bool is_index = name_matches("CARGO_REGISTRIES_?*_INDEX", variable);
        if (!is_index && !name_matches("CARGO_REGISTRIES_?*_TOKEN", variable)) continue;
        const std::string name =
            lower_case(variable.substr(start.size(), variable.size() - start.size() - ending));
        const auto known = std::ranges::find(
            all, name, [](const auto& each) { return replaced(lower_case(each.first), "-", "_"); });
        Named& named = known == all.end() ? all[name] : known->second;
        (is_index ? named.index : named.token) = value;
        if (is_index) named.origin = variable;
    }
}

}  // namespace

void follow_cargo(Registries& registries) {
    UserSettings& user = registries.user;
    const std::string home = user.variable("CARGO_HOME").empty() ? "~/.cargo" : "$CARGO_HOME";
    std::map<std::string, Named> all;
    std::map<std::string, std::pair<DataTable, Path>> sources;
    std::string by_default;
    // Of two files, Cargo reads the one with no extension.
    for (const SettingsFile& file : user.read_all(
             {home + "/config.toml", home + "/config", home + "/credentials.toml", home + "/credentials"})) {
        const DataTable top = read_toml(file);
        for (const DataTable& table : tables_at(top, {"registries", ""})) {
            Named& named = all[table.heading];
            if (table.values.contains("index"))
                named = {value_of(table, "index"), named.token, file.path.str()};
            if (table.values.contains("token")) named.token = value_of(table, "token");
        }
        for (const DataTable& table : tables_at(top, {"source", ""}))
            sources[table.heading] = {table, file.path};
        for (const DataTable& table : tables_at(top, {"http"})) registries.trust(value_of(table, "cainfo"));
        for (const DataTable& table : tables_at(top, {"registry"})) {
            if (table.values.contains("default")) by_default = value_of(table, "default");
        }
    }
    add_variables(user, all);
    registries.trust(user.variable("CARGO_HTTP_CAINFO"));

    std::string inside;
    for (const auto& [name, named] : all) {
        if (named.index.empty()) continue;  // only a project says where that is, so its token goes nowhere
        const std::string index = follow_index(registries, named);
        if (user.variables().contains(named.origin)) registries.set(named.origin, index);
        inside += fmt::format("[registries.{}]\nindex = {}\n", in_quotes(name), in_quotes(index));
        if (named.token.empty()) continue;
        inside += fmt::format("token = \"{}\"\ncredential-provider = \"cargo:token\"\n", placeholder_token);
        if (user.variables().contains(named.origin))
            registries.set(named.origin.substr(0, named.origin.rfind('_')) + "_TOKEN",
                           std::string(placeholder_token));
    }
    for (const auto& [name, source] : sources) {
        const auto& [table, file] = source;
        if (table.values.contains("git")) continue;
        inside += fmt::format("[source.{}]\n", in_quotes(name));
        for (const char* key : {"replace-with", "directory", "local-registry"}) {
            if (table.values.contains(key))
                inside += fmt::format("{} = {}\n", key, in_quotes(value_of(table, key)));
        }
        if (table.values.contains("registry"))
            inside += fmt::format(
                "registry = {}\n",
                in_quotes(follow_index(registries, {value_of(table, "registry"), "", file.str()})));
    }
    if (!by_default.empty()) inside += fmt::format("[registry]\ndefault = {}\n", in_quotes(by_default));
    // Cargo reads this folder in each parent of the one that it runs in, whatever CARGO_HOME is.
    if (!inside.empty()) registries.write("/.cargo/config.toml", inside);
}

}  // namespace agentbox::packages
