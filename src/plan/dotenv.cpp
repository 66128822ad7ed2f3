#include "plan/dotenv.hpp"

#include <array>
#include <set>

#include "plan/secret_files.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox::dotenv {
namespace {

// Bundlers hand these to every visitor's browser.
constexpr std::string_view public_prefixes[] = {"VITE_",        "NEXT_PUBLIC_", "NUXT_PUBLIC_",
                                                "EXPO_PUBLIC_", "PUBLIC_",      "REACT_APP_",
                                                "VUE_APP_",     "GATSBY_",      "STORYBOOK_"};
constexpr std::string_view private_words[] = {"secret", "pass", "pwd", "private"};
constexpr std::string_view credential_words[] = {"token", "key",  "pin", "code", "salt",
                                                 "seed",  "auth", "otp", "cvv"};
constexpr std::string_view booleans[] = {"true", "false", "yes", "no", "on", "off", "0", "1"};
constexpr std::string_view common_words[] = {
    "development", "production", "staging", "test",    "testing", "dev", "prod",  "local", "trace",
    "debug",       "info",       "warn",    "warning", "error",   "utc", "utf-8", "none",  "null"};
constexpr std::string_view local_hosts[] = {"localhost", "127.0.0.1", "0.0.0.0", "[::1]"};

/// An assignment, or else one line.
struct Record {
    std::string_view text;    ///< with its line ending
    std::string_view name;    ///< empty if it is no assignment
    std::string_view prefix;  ///< all before the value
    std::string_view value;   ///< with its quotes, and without a comment

    std::string_view unquoted() const {
        const bool is_quoted =
            value.size() > 1 && value.front() == value.back() && value.find_first_of("\"'`") == 0;
        return is_quoted ? value.substr(1, value.size() - 2) : value;
    }
};

bool is_name(std::string_view word) {
    constexpr size_t longest_mixed = 24;
    const auto is_odd = [](char c) { return !is_word_character(c) && c != '.'; };
    const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
    const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
    // A line of base64 can end in '=' too.
    const bool is_mixed = any_of(word, is_upper) && any_of(word, is_lower);
    return !word.empty() && !any_of(word, is_odd) && !holds_known_token(word) &&
           !(is_mixed && (looks_random(word) ||
                          (word.size() > longest_mixed && word.find('_') == std::string_view::npos)));
}

/// A quoted value runs to its closing quote, or to the end if there is none. So does a bare PEM block.
size_t length_of_value(std::string_view text) {
    if (text.starts_with("-----BEGIN"))
        return std::min(text.find('\n', std::min(text.find("-----END"), text.size())), text.size());
    if (text.find_first_of("\"'`") != 0) {
        const std::string_view line = text.substr(0, text.find('\n'));
        return line.substr(0, std::min(line.find(" #"), line.find("\t#"))).find_last_not_of(" \t\r") + 1;
    }
    size_t at = 1;
    while (at < text.size() && text[at] != text[0]) at += text[at] == '\\' && text[0] == '"' ? 2 : 1;
    return std::min(at + 1, text.size());
}

std::vector<Record> records_of(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    std::vector<Record> records;
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    for (; !text.empty(); text.remove_prefix(records.back().text.size())) {
        Record& record = records.emplace_back();
        const size_t equals = text.substr(0, text.find('\n')).find('=');
        std::string_view name = equals == std::string_view::npos ? "" : trim(text.substr(0, equals));
        if (name.starts_with("export ")) name = trim(name.substr(name.find(' ')));
        if (is_name(name) && !text.substr(equals).starts_with("==")) {
            record.name = name;
            record.prefix = text.substr(0, text.find_first_not_of(" \t", equals + 1));
            const std::string_view rest = text.substr(record.prefix.size());
            record.value = rest.substr(0, length_of_value(rest));
        }
        const size_t end = text.find('\n', record.prefix.size() + record.value.size());
        record.text = text.substr(0, std::min(end, text.size() - 1) + 1);
    }
    return records;
}

bool is_port(std::string_view text) {
    return parse_unsigned(text).value_or(UINT64_MAX) <= UINT16_MAX;
}

/// With no user and no query, and with no word in its path that could be a key.
bool is_plain_local_address(std::string_view value) {
    if (const size_t scheme_end = value.find("://"); scheme_end != std::string_view::npos) {
        if (value.substr(0, scheme_end).find_first_not_of("abcdefghijklmnopqrstuvwxyz+2") !=
            std::string_view::npos)
            return false;
        value.remove_prefix(scheme_end + 3);
    }
    const std::string_view authority = value.substr(0, value.find('/'));
    const std::string_view path = value.substr(authority.size());
    const auto is_its_host = [&](std::string_view host) {
        return authority == host ||
               (authority.starts_with(std::string(host) + ':') && is_port(authority.substr(host.size() + 1)));
    };
    return any_of(local_hosts, is_its_host) && !holds_random_word(path) &&
           !any_of(path, [](char c) { return !is_word_character(c) && c != '/' && c != '.'; });
}

bool cannot_be_secret(const Record& record) {
    const std::string_view value = record.unquoted();
    const std::string name = lower_case(record.name);
    const auto is_in_name = [&](std::string_view word) { return name.find(word) != std::string::npos; };
    const bool is_reference =
        value.starts_with("${") && value.ends_with('}') && is_name(value.substr(2, value.size() - 3));
    if (value.empty() || value == mask_placeholder || is_reference || contains(booleans, lower_case(value)))
        return true;
    if (any_of(private_words, is_in_name)) return false;
    if (is_plain_local_address(value)) return true;
    if (any_of(public_prefixes, [&](std::string_view prefix) { return record.name.starts_with(prefix); })) {
        // People do put a service's private token there.
        const std::string_view login = value.substr(0, value.find('@') + 1);
        const bool has_password =
            login.find("://") != std::string_view::npos && std::ranges::count(login, ':') > 1;
        return !holds_known_token(value) && !has_password &&
               value.find("PRIVATE KEY") == std::string_view::npos;
    }
    if (is_in_name("port") && is_port(value)) return true;
    return !any_of(credential_words, is_in_name) &&
           (is_port(value) || contains(common_words, lower_case(value)));
}

std::string shown_form(const Record& record) {
    if (record.name.empty()) return trim(record.text).empty() ? std::string(record.text) : "";
    const std::string_view ending = record.text.substr(record.text.find_last_not_of("\r\n") + 1);
    return fmt::format("{}{}{}", record.prefix, cannot_be_secret(record) ? record.value : mask_placeholder,
                       ending);
}

void append(std::string& text, std::string_view record) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    text += record;
}

}  // namespace

std::string with_placeholders(std::string_view text) {
    std::string shown;
    bool hides_any = false;
    for (const Record& record : records_of(text)) {
        const std::string form = shown_form(record);
        hides_any |= form != record.text;
        shown += form;
    }
    return hides_any ? shown : std::string(text);
}

std::string with_values(std::string_view real, std::string_view written) {
    std::vector<Record> edited = records_of(written);
    std::string merged;
    bool is_edit = false;
    for (const Record& old : records_of(real)) {
        const auto same =
            std::ranges::find_if(edited, [&](const Record& one) { return one.name == old.name; });
        if (old.name.empty()) append(merged, old.text);
        if (old.name.empty() || same == edited.end()) continue;
        const bool is_untouched =
            same->unquoted() == mask_placeholder || trim(same->text) == trim(shown_form(old));
        append(merged, is_untouched ? old.text : same->text);
        is_edit |= is_untouched;
        edited.erase(same);
    }
    if (!is_edit) return std::string(written);
    for (const Record& added : edited) {
        if (!trim(added.text).empty()) append(merged, added.text);
    }
    return merged;
}

}  // namespace agentbox::dotenv
