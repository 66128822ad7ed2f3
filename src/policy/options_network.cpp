// The table's rows for the network and credentials.

#include "policy/bindings.hpp"
#include "policy/net_changes.hpp"
#include "policy/options_login.hpp"

namespace agentbox {
namespace {

constexpr auto npos = std::string::npos;

template <typename Field>
Binding rules(Field field) {
    return bind::list_of(
        field,
        [](const std::string& item, const Origin& origin) { return NetworkRule::parse(item, origin.place); },
        [](const NetworkRule& rule) { return rule.text; });
}

template <typename Field>
Binding paths(Field field) {
    return bind::list_of(
        field, [](const std::string& item, const Origin& origin) { return origin.anchor(item); },
        [](const std::string& path) { return path; });
}

PinnedName parse_pin(const std::string& item, const Origin& /*origin*/) {
    const size_t equals = item.find('=');
    const auto address = equals == npos ? std::nullopt : IpAddress::parse(item.substr(equals + 1));
    if (!address) fail("'{}' is not of the form HOST=ADDRESS, as in db.example.com=10.0.0.5", item);
    const HostPattern names = HostPattern::parse(item.substr(0, equals));
    if (names.range) fail("'{}' already starts with an address; put a name before the '='", item);
    return {names, *address};
}

std::string format_pin(const PinnedName& pin) {
    return fmt::format("{}{}={}", pin.names.is_wildcard ? "*." : "", pin.names.host.str(), pin.address.str());
}

Endpoint parse_name_server(const std::string& item, const Origin& /*origin*/) {
    constexpr uint16_t dns_port = 53;
    if (const auto address = IpAddress::parse(item)) return {HostName(*address), dns_port};
    const auto server = Authority::parse(item);
    if (!server || !server->host.address() || server->user_info)
        fail("'{}' is not of the form ADDRESS[:PORT], as in 10.0.0.2", item);
    return {server->host, server->port.value_or(dns_port)};
}

uint16_t parse_host_port(const std::string& item, const Origin& /*origin*/) {
    return require_port(item);
}

PublishedPort parse_published(const std::string& item, const Origin& /*origin*/) {
    return parse_published_port(item);
}

std::string format_published(const PublishedPort& port) {
    return fmt::format("{}:{}", port.on_host, port.inside);
}

/// In the order of SecretSource::Kind.
constexpr std::array<const char*, 3> source_keys{"env", "file", "command"};

/// The text is not repeated, because a slip such as `--secret $TOKEN@host` puts the secret here.
void require_variable_name(const std::string& name) {
    const auto is_odd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; };
    if (name.empty() || any_of(name, is_odd))
        fail(
            "a secret is identified by the name of a variable, such as API_TOKEN; give the name, not the "
            "value");
}

SecretSource parse_source(const Record& record, const Origin& origin) {
    SecretSource source{.text = record.at("name")};
    int given = 0;
    for (size_t i = 0; i < source_keys.size(); ++i) {
        if (!record.contains(source_keys.at(i))) continue;
        source = {static_cast<SecretSource::Kind>(i), record.at(source_keys.at(i))};
        ++given;
    }
    if (given > 1) fail("a credential has one source; keep one of env, file and command");
    if (source.kind == SecretSource::Kind::variable) require_variable_name(source.text);
    if (source.kind == SecretSource::Kind::file) source.text = origin.anchor(source.text);
    if (record.contains("revoke")) source.revoke = record.at("revoke");
    if (record.contains("lifetime") && record.at("lifetime") != "none") {
        if (source.kind == SecretSource::Kind::variable)
            fail("a variable cannot be fetched anew; remove lifetime, or use file or command");
        source.lifetime = parse_duration(record.at("lifetime"));
    }
    return source;
}

Credential parse_credential(const Record& record, const Origin& origin) {
    for (const auto& [key, value] : record) {
        bind::index_of_choice(key, {"name", "host", "env", "file", "command", "lifetime", "revoke", "allow",
                                    "header", "optional", "prefix"});
        if (trim(value).empty()) fail("{} is empty; fill it in", key);
    }
    if (!record.contains("name") || !record.contains("host"))
        fail("a credential needs a name and a host, as in --secret API_TOKEN@api.example.com");
    require_variable_name(record.at("name"));

    NetworkRule scope = NetworkRule::parse(record.at("host"), origin.place);
    const bool is_range = scope.hosts.range && scope.hosts.range->bits != AddressRange::single;
    if (scope.hosts.is_wildcard || is_range)
        fail("'{}' is not a single host; write HOST[:PORT], and one credential for each host", scope.text);
    scope.web_only = true;
    const std::string header = record.contains("header") ? record.at("header") : "";
    if (header.find_first_of(": \t") != npos)
        fail("'{}' is not a header's name; write it like Authorization", header);
    const auto truth_of = [&](const char* key, bool otherwise) {
        return record.contains(key) ? bind::index_of_choice(record.at(key), {"false", "true"}) == 1
                                    : otherwise;
    };
    Credential credential{record.at("name"),
                          std::move(scope),
                          truth_of("allow", true),
                          parse_source(record, origin),
                          header,
                          truth_of("optional", false)};
    if (credential.is_optional && credential.source.kind != SecretSource::Kind::variable)
        fail("only a variable can be optional; remove optional, or use env");
    if (record.contains("prefix")) require_placeholder_prefix(credential.prefix = record.at("prefix"));
    return credential;
}

void add_credentials(Policy& policy, const Value& value, const Origin& origin) {
    constexpr size_t most = 256;
    std::vector<Credential>& credentials = policy.network.credentials;
    for (const Record& record : std::get<std::vector<Record>>(value)) {
        Credential added = parse_credential(record, origin);
        const bool names_source =
            any_of(source_keys, [&](const char* key) { return record.contains(key); }) ||
            record.contains("lifetime") || record.contains("revoke");
        const auto same = std::find_if(credentials.begin(), credentials.end(),
                                       [&](const Credential& each) { return each.name == added.name; });
        if (!names_source && same != credentials.end()) {
            added.source = same->source;
            if (added.header.empty()) added.header = same->header;
        }
        // An optional one, as from an agent's profile, gives way to the user's own source.
        std::erase_if(credentials, [&](const Credential& earlier) {
            return earlier.name == added.name && earlier.is_optional && earlier.source != added.source &&
                   earlier.scope.text == added.scope.text;
        });
        for (const Credential& earlier : credentials) {
            if (earlier.name == added.name && earlier.source != added.source)
                fail("{} has another source at {}; give both the same one", added.name, earlier.scope.origin);
        }
        if (credentials.size() == most) fail("there can be at most {} credentials", most);
        credentials.push_back(std::move(added));
    }
}

Value show_credentials(const Policy& policy) {
    std::vector<Record> records;
    for (const Credential& credential : policy.network.credentials) {
        const SecretSource& source = credential.source;
        if (source.kind == SecretSource::Kind::value) continue;
        Record record{{"name", credential.name},
                      {"host", credential.scope.text},
                      {source_keys.at(static_cast<size_t>(source.kind)), source.text}};
        if (source.lifetime) record["lifetime"] = to_text(*source.lifetime);
        if (!source.revoke.empty()) record["revoke"] = source.revoke;
        if (!credential.header.empty()) record["header"] = credential.header;
        if (!credential.allows_host) record["allow"] = "false";
        if (credential.is_optional) record["optional"] = "true";
        if (!credential.prefix.empty()) record["prefix"] = credential.prefix;
        records.push_back(std::move(record));
    }
    return records;
}

Setting translate_secret(const std::string& argument) {
    const size_t at = argument.find('@');
    Record record{{"name", argument.substr(0, at)}};
    if (at != npos) record["host"] = argument.substr(at + 1);
    return {"credentials", std::vector<Record>{record}};
}

}  // namespace

std::vector<Option> network_options() {
    const auto port_text = [](uint16_t port) { return std::to_string(port); };
    const auto endpoint_text = [](const Endpoint& endpoint) { return endpoint.str(); };
    return {
        {"network.mode",
         {{"--net", "MODE"}},
         "none, allowlist, or public (ports 80 and 443 of any public address)",
         bind::choice(FIELD(network.mode), {"none", "allowlist", "public"})},
        {"network.allow",
         {{"--allow-net", "RULE"}},
         "allow host, *.host, host:port, IP[/bits]:port or [METHOD ]URL-prefix",
         rules(FIELD(network.allow))},
        {"network.deny",
         {{"--deny-net", "RULE"}},
         "deny these targets, even if another rule allows them",
         rules(FIELD(network.deny))},
        {"network.resolve",
         {{"--resolve", "HOST=ADDRESS"}},
         "resolve a name to this address, which may be private",
         bind::list_of(FIELD(network.pins), parse_pin, format_pin)},
        {"network.name_servers",
         {},
         "DNS servers to ask instead of the host's",
         bind::list_of(FIELD(network.name_servers), parse_name_server, endpoint_text)},
        {"network.host_ports",
         {{"--host-port", "PORT"}},
         "allow connections to this port on the host's loopback",
         bind::list_of(FIELD(network.host_ports), parse_host_port, port_text, ValueType::numbers)},
        {"network.publish",
         {{"--publish", "HOSTPORT[:PORT]"}},
         "publish a port of the sandbox on the host's loopback",
         bind::list_of(FIELD(network.published), parse_published, format_published, ValueType::numbers)},
        {"network.sockets",
         {{"--socket", "PATH"}},
         "allow connections to this unix socket of the host",
         paths(FIELD(network.sockets))},
        {"network.ca_files",
         {{"--ca-file", "FILE"}},
         "trust these additional root certificates",
         paths(FIELD(network.ca_files))},
        {"credentials",
         {{"--secret", "NAME@HOST[:PORT]", translate_secret}},
         "let the command use your variable NAME at HOST without seeing it",
         {ValueType::records, add_credentials, show_credentials}},
        {"logins", {}, "OAuth logins whose tokens the command can use without seeing them", logins_binding()},
        {"network.share_login",
         {{"--share-login", ""}},
         "let every project use the login that is made in this run",
         bind::boolean(FIELD(network.shares_login))},
        {"limits.net_rate",
         {},
         "network bytes a second, both ways together",
         bind::limit(FIELD(network.limits.rate), parse_size)},
        {"limits.net_bytes",
         {},
         "network bytes in all, both ways together",
         bind::limit(FIELD(network.limits.bytes), parse_size)},
        {"limits.requests_per_minute",
         {},
         "requests in any 60 seconds",
         bind::limit(FIELD(network.limits.requests_per_minute), parse_count)},
        {"limits.requests", {}, "requests in all", bind::limit(FIELD(network.limits.requests), parse_count)},
        {"limits.connections",
         {},
         "network connections at once",
         bind::limit(FIELD(network.limits.connections), parse_count)},
        {"limits.net_idle",
         {},
         "time after which a silent connection is closed",
         bind::limit(FIELD(network.limits.idle), parse_duration)},
    };
}

}  // namespace agentbox
