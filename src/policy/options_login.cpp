// The [[logins]] tables of a profile.

#include "policy/options_login.hpp"

#include <cctype>

#include "policy/bindings.hpp"

namespace agentbox {
namespace {

constexpr size_t most_logins = 16;
constexpr size_t longest_word = 64;
constexpr size_t longest_template = 4096;

bool is_plain_word(std::string_view word) {
    const auto is_odd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '_'; };
    return !word.empty() && word.size() <= longest_word && !any_of(word, is_odd);
}

std::vector<std::string> lines_of(std::string_view text) {
    std::vector<std::string> lines;
    for (const std::string_view line : split(text, '\n')) {
        if (!trim(line).empty()) lines.emplace_back(trim(line));
    }
    return lines;
}

NetworkRule parse_url_rule(const std::string& text, const Origin& origin) {
    NetworkRule rule = NetworkRule::parse(text, origin.place);
    const bool is_range = rule.hosts.range && rule.hosts.range->bits != AddressRange::single;
    if (!rule.scheme || rule.hosts.is_wildcard || is_range)
        fail("'{}' is not a URL at a single host; write it like https://api.example.com/v1", text);
    return rule;
}

NetworkRule parse_endpoint(const std::string& text, const Origin& origin) {
    NetworkRule rule = parse_url_rule(text, origin);
    if (!rule.method.empty() || rule.prefix.strict.empty() || contains(rule.prefix.strict, ""))
        fail("'{}' is not an endpoint's URL; write it like https://auth.example.com/oauth/token", text);
    rule.method = "POST";
    return rule;
}

void add_rules(std::vector<NetworkRule>& rules, const std::string& lines, const Origin& origin) {
    for (const std::string& line : lines_of(lines)) {
        if (!any_of(rules, [&](const NetworkRule& rule) { return rule.text == line; }))
            rules.push_back(parse_url_rule(line, origin));
    }
}

void require_path_in_home(const std::string& path) {
    if (path.starts_with('/') || path.starts_with('~') || path.ends_with('/') ||
        contains(split(path, '/'), ".."))
        fail("'{}' is not a file below HOME; write it like .agent/auth.json", path);
}

void assign(Login& login, const std::string& key, const std::string& value, const Origin& origin) {
    if (key == "token_url") login.token_url = parse_endpoint(value, origin);
    if (key == "revoke_url") login.revoke_url = parse_endpoint(value, origin);
    if (key == "api") add_rules(login.api, value, origin);
    if (key == "open") add_rules(login.open, value, origin);
    if (key == "show") {
        for (const std::string& member : lines_of(value)) {
            if (!contains(login.shown, member)) login.shown.push_back(member);
        }
    }
    if (key == "callback_port") {
        login.callback_port = parse_port(value);
        if (!login.callback_port) fail("'{}' is not a port; write a number from 1 to 65535", value);
    }
    if (key == "prefix") require_placeholder_prefix(login.prefix = value);
    if (key == "file") require_path_in_home(login.file = value);
    if (key == "contents") login.contents = value;
}

/// A later table of the same name adds to the lists of an earlier one, and replaces its other keys.
void add_login(std::vector<Login>& logins, const Record& record, const Origin& origin) {
    if (!record.contains("name") || !is_plain_word(record.at("name")))
        fail("a login needs a name of up to {} letters, digits, '-' and '_'", longest_word);
    auto login = std::find_if(logins.begin(), logins.end(),
                              [&](const Login& each) { return each.name == record.at("name"); });
    if (login == logins.end()) login = logins.insert(login, {.name = record.at("name")});
    if (logins.size() > most_logins) fail("there can be at most {} logins", most_logins);
    for (const auto& [key, value] : record) {
        bind::index_of_choice(key, {"name", "token_url", "revoke_url", "api", "open", "show", "callback_port",
                                    "prefix", "file", "contents"});
        if (trim(value).empty()) fail("{} is empty; fill it in", key);
        assign(*login, key, value, origin);
    }
    if (login->token_url.text.empty() || login->api.empty())
        fail("the login {} needs a token_url and an api; see agentbox-credentials(7)", login->name);
    if (login->file.empty() != login->contents.empty())
        fail("the login {} has only one of file and contents; give both or neither", login->name);
    if (login->contents.size() > longest_template)
        fail("contents is longer than {} bytes; keep only what a login needs", longest_template);
}

std::string as_lines(const std::vector<NetworkRule>& rules) {
    std::string lines;
    for (const NetworkRule& rule : rules) lines += (lines.empty() ? "" : "\n") + rule.text;
    return lines;
}

Value show_logins(const Policy& policy) {
    std::vector<Record> records;
    for (const Login& login : policy.network.logins) {
        Record record{{"name", login.name},
                      {"token_url", login.token_url.text},
                      {"revoke_url", login.revoke_url ? login.revoke_url->text : ""},
                      {"api", as_lines(login.api)},
                      {"open", as_lines(login.open)},
                      {"show", fmt::to_string(fmt::join(login.shown, "\n"))},
                      {"callback_port", login.callback_port ? std::to_string(*login.callback_port) : ""},
                      {"prefix", login.prefix},
                      {"file", login.file},
                      {"contents", login.contents}};
        std::erase_if(record, [](const auto& entry) { return entry.second.empty(); });
        records.push_back(std::move(record));
    }
    return records;
}

}  // namespace

void require_placeholder_prefix(const std::string& prefix) {
    if (!is_plain_word(prefix))
        fail("'{}' cannot be a prefix; use up to {} letters, digits, '-' and '_'", prefix, longest_word);
}

Binding logins_binding() {
    const auto add = [](Policy& policy, const Value& value, const Origin& origin) {
        for (const Record& record : std::get<std::vector<Record>>(value))
            add_login(policy.network.logins, record, origin);
    };
    return {ValueType::records, add, show_logins};
}

}  // namespace agentbox
