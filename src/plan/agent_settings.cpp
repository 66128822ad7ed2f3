// Secrets are recognised by the names that they go under, and by their form. Both are heuristics.

#include "plan/agent_settings.hpp"

#include <boost/json.hpp>
#include <utility>

#include "core/base/error.hpp"
#include "git/keys.hpp"
#include "plan/secret_files.hpp"
#include "policy/settings_text.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;
using Keys = std::vector<std::string>;

// Globs, for names in lower case.
// clang-format off
constexpr std::string_view secret_names[] = {
    "*token", "*tokens", "*token[-_]*", "*secret*", "*passw*", "*passphrase*", "*key", "*key[-_]id", "*key[-_0-9]*[0-9]",
    "*api[-_]key*", "*apikey*", "*[-_]keys", "*credential", "*credentials", "*creds", "pass", "*[-_]pass", "*[-_]pat",
    "*pwd", "*[-_]pw", "*[-_]dsn", "*auth", "*authorization", "*bearer", "*jwt", "*cookie", "*cookies", "*headers",
    "sig", "*signature"};
/// Their values name a variable, are a checksum, or are rules that a change would weaken.
constexpr std::string_view untouched_names[] = {
    "*_env_var", "env_key", "env_http_headers", "gitcommitsha", "trusted_hash", "deny", "ask"};
/// A server can give any other name to the header that it takes a key from.
constexpr std::string_view plain_headers[] = {
    "accept*", "content-type", "user-agent", "*-version", "*-beta", "*-tools", "*-toolsets", "*referer", "x-title"};
/// A switch, or what a rule such as "*.key": "deny" decides.
constexpr std::string_view plain_values[] = {
    "true", "false", "0", "1", "allow", "ask", "deny", "none", "read", "write"};
// clang-format on
constexpr std::string_view schemes[] = {"bearer ", "basic ", "token "};
constexpr std::string_view quotes = "\"'\\";

bool is_secret_name(std::string_view name) {
    const std::string lower = lower_case(name);
    return matches_any(secret_names, lower) && !matches_any(untouched_names, lower);
}

/// Where `text` goes on after "Bearer " or the like at `start`.
size_t after_scheme(std::string_view text, size_t start) {
    for (const std::string_view scheme : schemes) {
        if (lower_case(text.substr(start, scheme.size())) == scheme) return start + scheme.size();
    }
    return start;
}

/// As in "$NAME", "Bearer ${name}" and "{env:name}". A password may start with a dollar too.
bool is_reference(std::string_view text) {
    text.remove_prefix(after_scheme(text, 0));
    const auto is_name = [](std::string_view name) { return std::ranges::all_of(name, is_word_character); };
    for (const std::string_view opening : {"${", "{env:"}) {
        if (text.starts_with(opening) && text.ends_with('}'))
            return is_name(text.substr(opening.size(), text.size() - opening.size() - 1));
    }
    return text.starts_with('$') && is_name(text.substr(1)) &&
           !any_of(text, [](char c) { return c >= 'a' && c <= 'z'; });
}

bool cannot_be_secret(std::string_view name, std::string_view value) {
    const bool is_count = lower_case(name).ends_with("tokens") && parse_unsigned(value);
    return value.empty() || is_count || is_reference(value) || contains(plain_values, lower_case(value));
}

/// What `name`, a part of `text`, is set to: NAME=x, NAME="x y", "name": "x", Name: Basic x, --name x, Bearer
/// x.
std::string_view value_of(std::string_view name, std::string_view text) {
    const auto skip = [&](std::string_view these, size_t from) {
        return std::min(text.find_first_not_of(these, from), text.size());
    };
    const size_t name_end = skip(quotes, static_cast<size_t>(name.data() - text.data()) + name.size());
    size_t start = skip(" \t", name_end);
    const std::string_view rest = text.substr(start);
    const bool takes_next_word = name.starts_with('-') || lower_case(name) == "bearer";
    if (rest.starts_with('=') || rest.starts_with(':')) {
        start = rest.starts_with('=') && start == name_end ? start + 1 : skip(" \t", start + 1);
    } else if (!takes_next_word || start == name_end || rest.starts_with('-')) {
        return {};
    }
    const std::string_view quote = text.substr(start, skip("\\", start) + 1 - start);
    const bool is_quoted = quote.ends_with('"') || quote.ends_with('\'');
    start = after_scheme(text, start + (is_quoted ? quote.size() : 0));
    const size_t end = is_quoted ? text.find(quote, start) : text.find_first_of(" \t\r\n\"'&;", start);
    return text.substr(start, end - start);
}

/// For a command line, an address or any other text.
std::string without_secrets(std::string_view whole) {
    if (whole.find("PRIVATE KEY-----") != std::string_view::npos) return std::string(mask_placeholder);
    const std::string clean = git::without_url_credentials(whole);
    const std::string_view text = clean;
    std::string shown;
    size_t done = 0;
    const auto hide = [&](std::string_view part) {
        const auto start = static_cast<size_t>(part.data() - text.data());
        if (start < done) return;
        shown.append(text.substr(done, start - done)).append(mask_placeholder);
        done = start + part.size();
    };
    for_each_run(text, is_word_character, [&](std::string_view word) {
        if (is_token(word)) {
            // With its dots, since only the first part of a JSON web token has a known form.
            const std::string_view rest = text.substr(static_cast<size_t>(word.data() - text.data()));
            hide({rest.begin(),
                  std::ranges::find_if(rest, [](char c) { return !is_word_character(c) && c != '.'; })});
        } else if (looks_random(word) && without_tokens(word) != word) {
            hide(word);
        }
        const std::string_view value = is_secret_name(word) ? value_of(word, text) : "";
        if (!cannot_be_secret(word, value) && !value.starts_with("$(")) hide(value);
    });
    return shown.append(text.substr(done));
}

/// One word of a command line, which the word before it may announce as a secret.
std::string argument_without_secret(std::string_view previous, const std::string& word) {
    const size_t colon = word.find(':');
    if ((previous == "-H" || previous == "--header") && colon != std::string::npos) {
        const std::string name = lower_case(word.substr(0, colon));
        const bool is_plain = matches_any(plain_headers, name) ||
                              cannot_be_secret(name, trim(std::string_view(word).substr(colon + 1)));
        return is_plain ? word : fmt::format("{}: {}", word.substr(0, colon), mask_placeholder);
    }
    const bool is_announced = previous.starts_with('-') && previous.find('=') == std::string_view::npos &&
                              is_secret_name(previous) && !word.starts_with('-');
    return is_announced && !cannot_be_secret(previous, word) ? std::string(mask_placeholder) : word;
}

/// A key under a secret name is removed, since a stand-in would win over the variable that --secret sets.
void remove_secrets(json::value& value, const std::string& key, Keys& removed) {
    const auto note = [&](const std::string& name) {
        if (!contains(removed, name)) removed.push_back(name);
    };
    const auto show = [&](json::string& text, const std::string& shown) {
        if (shown != std::string_view(text)) note(key);
        text = shown;
    };
    if (json::string* text = value.if_string()) {
        show(*text, without_secrets(*text));
    } else if (json::array* items = value.if_array()) {
        std::string previous;
        for (json::value& item : *items) {
            const std::string word(item.is_string() ? std::string_view(item.get_string()) : "");
            remove_secrets(item, key, removed);
            const std::string shown = argument_without_secret(std::exchange(previous, word), word);
            if (shown != word) show(item.get_string(), shown);
        }
    } else if (const json::object* members = value.if_object()) {
        const bool are_headers = lower_case(key).ends_with("headers");
        json::object kept;
        for (const auto& member : *members) {
            const std::string name(member.key());
            const json::value& item = member.value();
            const std::string inner = key.empty() ? name : fmt::format("{}.{}", key, name);
            const auto may_be_secret = [&](const json::value& one) {
                return one.is_string() && !cannot_be_secret(name, one.get_string());
            };
            const bool has_secret_name =
                is_secret_name(name) || (are_headers && !matches_any(plain_headers, lower_case(name)));
            if (has_secret_name &&
                (item.is_array() ? any_of(item.get_array(), may_be_secret) : may_be_secret(item))) {
                note(inner);
            } else if (matches_any(untouched_names, lower_case(name)) &&
                       (!item.is_object() || name == "env_http_headers")) {
                kept[name] = item;
            } else {
                remove_secrets(kept[name] = item, inner, removed);
            }
        }
        value = std::move(kept);
    }
}

/// Each part of a dotted key is a glob. `wanted` says whether the keys that match stay, or the others.
json::object select(const json::object& settings, const Keys& keys, bool wanted) {
    json::object kept;
    for (const auto& [name, value] : settings) {
        bool matches = false;
        Keys below;
        for (const std::string& key : keys) {
            const size_t dot = key.find('.');
            if (!name_matches(key.substr(0, dot), name)) continue;
            matches |= dot == std::string::npos;
            if (dot != std::string::npos) below.push_back(key.substr(dot + 1));
        }
        if (!matches && !below.empty() && value.is_object()) {
            kept[name] = select(value.get_object(), below, wanted);
        } else if (matches == wanted) {
            kept[name] = value;
        }
    }
    return kept;
}

void lay_over(json::object& lower, const json::object& upper) {
    for (const auto& [name, value] : upper) {
        json::value& place = lower[name];
        if (place.is_object() && value.is_object()) {
            lay_over(place.get_object(), value.get_object());
        } else {
            place = value;
        }
    }
}

}  // namespace

CopiedSettings copy_settings(const SettingsFile& file, std::string_view name, std::string_view text,
                             bool hides_secrets) {
    CopiedSettings copy;
    json::object chosen = select(parse_settings(name, text), file.drop, false);
    json::value users = file.keep.empty() ? std::move(chosen) : select(chosen, file.keep, true);
    if (hides_secrets) remove_secrets(users, "", copy.secrets);
    json::object settings = parse_settings(file.path, file.defaults);
    lay_over(settings, users.get_object());
    lay_over(settings, parse_settings(file.path, file.overrides));
    copy.text = write_settings(file.path, settings);
    return copy;
}

}  // namespace agentbox
