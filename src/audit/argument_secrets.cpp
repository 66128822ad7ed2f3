#include "audit/argument_secrets.hpp"

#include <array>

#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox::audit {
namespace {

using Words = std::vector<std::string_view>;
using Found = std::vector<FoundSecret>;

/// An option that takes a password only in some programs.
struct PasswordOption {
    std::string_view program;  ///< a pattern for any earlier word
    std::string_view option;
    bool may_stand_apart = true;
};
constexpr PasswordOption password_options[] = {
    {"mysql*", "-p", false}, {"mariadb*", "-p", false}, {"mongo*", "-p"}, {"sshpass", "-p"},
    {"login", "-p"},         {"redis-cli", "-a"},       {"curl", "-u"},   {"curl", "--user"}};

bool is_name(std::string_view text) {
    return std::all_of(text.begin(), text.end(), is_word_character);
}

/// Stricter than `sounds_secret`, since a value of any length is hidden: not `sort --key`, nor
/// `--password-stdin`.
bool names_secret(std::string_view name) {
    if (!is_name(name) || name.starts_with("--no-") || name == "--key" || lower_case(name) == "key")
        return false;
    const std::string last_word(name.substr(name.find_last_of("-_") + 1));
    return sounds_secret(name) && sounds_secret("its_" + last_word);
}

std::string_view unquoted(std::string_view word) {
    const bool is_quoted = word.size() > 1 && (word[0] == '"' || word[0] == '\'') && word.ends_with(word[0]);
    return is_quoted ? word.substr(1, word.size() - 2) : word;
}

/// Roughly as a shell would cut it. What ends a command is a word of its own.
Words shell_words(std::string_view line) {
    Words words;
    char quote = 0;
    for (size_t begin = 0, at = 0; at <= line.size(); ++at) {
        const char c = at < line.size() ? line[at] : ' ';
        if (quote == 0 ? c == '"' || c == '\'' : c == quote) quote = quote == 0 ? c : '\0';
        if ((quote != 0 && at < line.size()) || !contains(std::string_view(" \t\n;|&"), c)) continue;
        if (at > begin) words.push_back(unquoted(line.substr(begin, at - begin)));
        if (c != ' ' && c != '\t' && (at == 0 || line[at - 1] != '\\')) words.emplace_back(";");
        begin = at + 1;
    }
    return words;
}

/// As in --token=VALUE, TOKEN=VALUE and ?token=VALUE, but not a program's own `token=next(words)`.
std::optional<FoundSecret> in_assignment(std::string_view word) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) return std::nullopt;
    const size_t query = word.substr(0, equals).rfind('?') + 1;
    const std::string_view name = word.substr(query, equals - query);
    const std::string_view value = word.substr(equals + 1);
    if (!names_secret(name)) return std::nullopt;
    if (value.starts_with('"') || value.starts_with('\''))
        return FoundSecret{value.substr(1, value.find(value[0], 1) - 1), name};
    if (name.starts_with('-')) return FoundSecret{value, name};
    const std::string_view first = value.substr(0, value.find_first_of(" \t\n"));
    return first.find('(') == std::string_view::npos ? std::optional(FoundSecret{first, name}) : std::nullopt;
}

std::optional<FoundSecret> in_header(std::string_view before, std::string_view word) {
    const size_t colon = word.find(':');
    if (colon == std::string_view::npos) return std::nullopt;
    const std::string_view lead = word.substr(0, colon);
    const std::string_view name = lead.substr(lead.find_last_of("='\"") + 1);
    if (contains(lead, ' ') || !is_name(name)) return std::nullopt;
    const std::string lower = lower_case(name);
    const bool is_header = before == "-H" || before == "--header" || word.starts_with("--header=");
    if (!lower.ends_with("authorization") && !(is_header && (lower == "cookie" || names_secret(name))))
        return std::nullopt;
    return FoundSecret{trim(word.substr(colon + 1)), name};
}

void find_in_words(const Words& words, int depth, Found& found) {
    constexpr int deepest = 3;
    std::vector<const PasswordOption*> options;
    std::string_view before;
    const auto add = [&](const std::optional<FoundSecret>& secret) {
        if (!secret || secret->value.empty() || secret->value == ";") return;
        // What a shell would run must stay in the record.
        const bool is_code =
            secret->value.find("$(") != std::string_view::npos || contains(secret->value, '`');
        if (depth == 0 || !is_code) found.push_back(*secret);
    };
    for (const std::string_view word : words) {
        if (word == ";") options.clear();
        add(in_assignment(word));
        add(in_header(before, word));
        if (before.starts_with('-') && !word.starts_with('-') && names_secret(before))
            add(FoundSecret{word, before});
        for (const PasswordOption* each : options) {
            if (before == each->option && each->may_stand_apart) add(FoundSecret{word, "login"});
            if (each->option.size() == 2 && word.starts_with(each->option))
                add(FoundSecret{word.substr(2), "login"});
        }
        for (const PasswordOption& each : password_options) {
            if (name_matches(each.program, word.substr(word.rfind('/') + 1)) && !contains(options, &each))
                options.push_back(&each);
        }
        if (depth < deepest && word.find_first_of(" \t\n;|&") != std::string_view::npos)
            find_in_words(shell_words(word), depth + 1, found);
        before = word;
    }
}

}  // namespace

bool sounds_secret(std::string_view name) {
    constexpr std::array<std::string_view, 8> endings{"token", "secret",     "password", "passwd",
                                                      "pass",  "passphrase", "key",      "credentials"};
    constexpr std::array<std::string_view, 3> last_words{"pwd", "pat", "auth"};
    constexpr std::array<std::string_view, 5> places{"file", "path", "dir", "sock", "id"};
    std::string lower = lower_case(name);
    std::replace(lower.begin(), lower.end(), '-', '_');
    const std::vector<std::string_view> words = split(lower, '_');
    const auto is_telling = [&](std::string_view word) {
        return any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); });
    };
    if (words.size() > 1 && contains(last_words, words.back())) return true;
    return any_of(words, is_telling) && !contains(places, words.back());
}

std::vector<FoundSecret> find_argument_secrets(std::string_view text) {
    Found found;
    find_in_words(split(text, '\0'), 0, found);
    // A JSON web token goes on after its dots.
    const auto is_in_token = [](char c) { return is_word_character(c) || c == '.'; };
    for_each_run(text, is_in_token, [&](std::string_view run) {
        for (const std::string_view word : split(run, '.')) {
            if (is_token(word)) return found.push_back({run.substr(word.data() - run.data()), "token"});
        }
    });
    return found;
}

}  // namespace agentbox::audit
