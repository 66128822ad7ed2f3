#include "sys/tokens.hpp"

#include <bitset>

#include "sys/text.hpp"

namespace agentbox {
namespace {

struct TokenForm {
    std::string_view prefix;
    size_t shortest_rest;
};
constexpr TokenForm token_forms[] = {
    {"AKIA", 16},    {"ASIA", 16},                                                           // AWS
    {"ghp_", 36},    {"gho_", 36},     {"ghs_", 36},     {"ghu_", 36}, {"github_pat_", 22},  // GitHub
    {"glpat-", 20},                                                                          // GitLab
    {"xoxb-", 20},   {"xoxp-", 20},                                                          // Slack
    {"sk-", 32},     {"sk_live_", 20}, {"rk_live_", 20},  // model APIs, Stripe
    {"AIza", 35},                                         // Google
    {"npm_", 36},    {"pypi-", 50},    {"hf_", 34},       // registries
    {"eyJhbGci", 8},                                      // JSON web tokens
};

constexpr size_t shortest_key = 16;

bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

size_t variety(std::string_view text) {
    std::bitset<256> seen;
    for (const char c : text) seen.set(static_cast<unsigned char>(c));
    return seen.count();
}

bool holds_word(std::string_view text, bool (*is_wanted)(std::string_view)) {
    bool is_found = false;
    for_each_run(text, is_word_character, [&](std::string_view word) { is_found |= is_wanted(word); });
    return is_found;
}

/// Letters, digits and dashes, such as a UUID. "bookworm-backports" and "20250520T000000Z" are not.
bool is_generated(std::string_view part) {
    constexpr size_t shortest_hex = 32;
    constexpr size_t most_turns_in_a_name = 4;
    if (part.size() < shortest_key) return false;
    if (part.size() >= shortest_hex &&
        part.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos)
        return true;
    const auto is_capital = [](char c) { return c >= 'A' && c <= 'Z'; };
    size_t turns = 0;
    for (size_t i = 1; i < part.size(); ++i) {
        if (part[i - 1] == '-' || part[i] == '-') continue;
        if (is_digit(part[i - 1]) != is_digit(part[i]) || is_capital(part[i - 1]) != is_capital(part[i]))
            ++turns;
    }
    return turns > most_turns_in_a_name || is_token(part) ||
           any_of(split(part, '-'),
                  [](std::string_view run) { return run.size() >= shortest_key && looks_random(run); });
}

}  // namespace

bool is_word_character(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '-';
}

bool looks_random(std::string_view text) {
    constexpr size_t least_variety = 10;
    return variety(text) >= least_variety && any_of(text, is_digit);
}

bool is_token(std::string_view word) {
    return any_of(token_forms, [&](const TokenForm& form) {
        return word.size() >= form.prefix.size() + form.shortest_rest && word.starts_with(form.prefix) &&
               looks_random(word);
    });
}

bool holds_known_token(std::string_view text) {
    return holds_word(text, is_token);
}

bool holds_random_word(std::string_view text) {
    return holds_word(
        text, [](std::string_view word) { return word.size() >= shortest_key && looks_random(word); });
}

std::string without_tokens(std::string_view text) {
    std::string rest(text);
    const auto hide = [&](std::string_view token) { rest = replaced(rest, token, "hidden"); };
    for_each_run(text, is_word_character, [&](std::string_view word) {
        if (is_token(word)) hide(word);
        // apt writes '_' for each '/' of an address.
        for (const std::string_view part : split(word, '_')) {
            if (is_generated(part)) hide(part);
        }
    });
    return rest;
}

}  // namespace agentbox
