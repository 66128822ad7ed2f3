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
    constexpr size_t shortest_key = 16;
    return holds_word(
        text, [](std::string_view word) { return word.size() >= shortest_key && looks_random(word); });
}

}  // namespace agentbox
