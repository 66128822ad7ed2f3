#pragma once

// What credentials look like. These are heuristics, and prove nothing.

#include <algorithm>
#include <string>
#include <string_view>

namespace agentbox {

/// A letter, a digit, '_' or '-'.
bool is_word_character(char c);
/// Tells a key from a name or a placeholder such as "xxxxxxxx".
bool looks_random(std::string_view text);
/// Whether `word` has the form of a well-known service's token.
bool is_token(std::string_view word);

bool holds_known_token(std::string_view text);
/// A word long and varied enough to be a key.
bool holds_random_word(std::string_view text);
/// For an address, or a file named after one: "hidden" takes the place of each part that no person chose.
std::string without_tokens(std::string_view text);

template <typename IsMember, typename Visit>
void for_each_run(std::string_view text, IsMember is_member, Visit visit) {
    for (auto start = text.begin(); (start = std::find_if(start, text.end(), is_member)) != text.end();) {
        const auto end = std::find_if_not(start, text.end(), is_member);
        visit(std::string_view(start, end));
        start = end;
    }
}

}  // namespace agentbox
