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

constexpr std::string_view secret_names[] = {
    "*token",     "*token[-_]*", "*secret*",       "*passw*",   "*passphrase*", "*key",
    "*key[-_]id", "*credential", "*credentials",   "*[-_]pass", "*[-_]pat",     "*[-_]pwd",
    "*[-_]dsn",   "*auth",       "*authorization", "*cookie",   "*headers"};
/// Their values name a variable.
constexpr std::string_view pointer_names[] = {"*_env_var", "env_key", "env_http_headers"};

bool is_secret_name(std::string_view name) {
    const std::string lower = lower_case(name);
    return matches_any(secret_names, lower) && !matches_any(pointer_names, lower);
}

/// As in "$NAME", "Bearer ${NAME}" and "{env:NAME}".
bool is_reference(std::string_view text) {
    if (lower_case(text).starts_with("bearer ")) text.remove_prefix(text.find(' ') + 1);
    const size_t start = text.find_first_not_of("\"'");
    if (start == std::string_view::npos) return true;
    text = text.substr(start, text.find_last_not_of("\"'") + 1 - start);
    const auto is_name = [](std::string_view name) { return std::ranges::all_of(name, is_word_character); };
    for (const std::string_view opening : {"${", "{env:"}) {
        if (text.starts_with(opening) && text.ends_with('}'))
            return is_name(text.substr(opening.size(), text.size() - opening.size() - 1));
    }
    return text.starts_with('$') && is_name(text.substr(1));
}

/// Whether the next word of a command line is a secret, as after --api-key or Bearer.
bool announces_secret(std::string_view word) {
    if (word.ends_with(':')) return is_secret_name(word.substr(0, word.size() - 1));
    return lower_case(word) == "bearer" ||
           (word.starts_with('-') && word.find('=') == std::string_view::npos && is_secret_name(word));
}

/// For a command line, an address or any other text.
std::string without_secrets(std::string_view text) {
    std::string shown = git::without_url_credentials(text);
    const auto hide = [&](std::string_view secret) {
        if (!is_reference(secret)) shown = replaced(shown, secret, mask_placeholder);
    };
    std::string_view previous;
    for_each_run(
        text, [](char c) { return !contains(std::string_view(" \t\r\n\"'&?;"), c); },
        [&](std::string_view word) {
            const size_t equals = word.find('=');
            if (equals != std::string_view::npos && is_secret_name(word.substr(0, equals)))
                hide(word.substr(equals + 1));
            if (announces_secret(std::exchange(previous, word)) && !announces_secret(word)) hide(word);
        });
    // With its dots, since only the first part of a JSON web token has a known form.
    for_each_run(
        text, [](char c) { return is_word_character(c) || c == '.'; },
        [&](std::string_view word) {
            if (holds_known_token(word)) hide(word);
        });
    for_each_run(text, is_word_character, [&](std::string_view word) {
        if (looks_random(word) && without_tokens(word) != word) hide(word);
    });
    return shown;
}

/// A key under a secret name is removed, since a stand-in would win over the variable that --secret sets.
void remove_secrets(json::value& value, const std::string& key, Keys& removed) {
    const auto note = [&](const std::string& name) {
        if (!contains(removed, name)) removed.push_back(name);
    };
    if (json::string* text = value.if_string()) {
        const std::string shown = without_secrets(*text);
        if (shown != std::string_view(*text)) note(key);
        *text = shown;
    } else if (json::array* items = value.if_array()) {
        bool is_announced = false;
        for (json::value& item : *items) {
            const std::string word(item.is_string() ? std::string_view(item.get_string()) : "");
            if (std::exchange(is_announced, announces_secret(word)) && !word.starts_with('-') &&
                !is_reference(word)) {
                item = mask_placeholder;
                note(key);
            }
            remove_secrets(item, key, removed);
        }
    } else if (const json::object* members = value.if_object()) {
        json::object kept;
        for (const auto& [name, item] : *members) {
            const std::string inner = (key.empty() ? "" : key + '.') + std::string(name);
            if (item.is_string() && is_secret_name(name) && !is_reference(item.get_string())) {
                note(inner);
            } else if (matches_any(pointer_names, name)) {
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
