#include "sys/text.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <boost/locale/utf.hpp>
#include <numeric>

namespace agentbox {
namespace {

struct Character {
    size_t length;
    std::optional<char32_t> code;  ///< empty for a stray byte
};

Character first_character(std::string_view bytes) {
    namespace utf = boost::locale::utf;
    const char* end = bytes.data();
    const utf::code_point code = utf::utf_traits<char>::decode(end, bytes.data() + bytes.size());
    if (code == utf::illegal || code == utf::incomplete) return {1, std::nullopt};
    return {static_cast<size_t>(end - bytes.data()), code};
}

bool is_control(char32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i < row.size(); ++i) {
            const size_t replaced =
                diagonal + (std::tolower(letter & 0xff) == std::tolower(to[i - 1] & 0xff) ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return lower;
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const size_t first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;
         text.remove_prefix(at + from.size()))
        result.append(text.substr(0, at)).append(to);
    return result.append(text);
}

std::optional<uint64_t> keyed_number(std::string_view lines, std::string_view key) {
    for (size_t at = lines.find(key); at != std::string_view::npos; at = lines.find(key, at + 1)) {
        if (at != 0 && lines[at - 1] != '\n') continue;
        const std::string_view rest = trim(lines.substr(at + key.size()));
        return parse_unsigned(rest.substr(0, rest.find_first_not_of("0123456789")));
    }
    return std::nullopt;
}

bool name_matches(std::string_view pattern, std::string_view name) {
    // Most patterns are settled by their literal start, which saves two copies and the call.
    const auto is_special = [](char each) {
        return each == '*' || each == '?' || each == '[' || each == '\\';
    };
    if (!pattern.empty() && !is_special(pattern[0]) && !name.starts_with(pattern[0])) return false;
    const size_t wildcard = pattern.find_first_of("*?[\\");
    if (wildcard == std::string_view::npos) return pattern == name;
    return name.starts_with(pattern.substr(0, wildcard)) &&
           fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

std::string valid_utf8(std::string_view bytes) {
    std::string text;
    text.reserve(bytes.size());
    while (!bytes.empty()) {
        const Character next = first_character(bytes);
        text += next.code ? bytes.substr(0, next.length) : "\xEF\xBF\xBD";
        bytes.remove_prefix(next.length);
    }
    return text;
}

std::string printable(std::string_view bytes) {
    std::string text;
    while (!bytes.empty()) {
        const Character next = first_character(bytes);
        if (next.code && !is_control(*next.code)) {
            text += bytes.substr(0, next.length);
        } else {
            for (const char byte : bytes.substr(0, next.length)) {
                text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
            }
        }
        bytes.remove_prefix(next.length);
    }
    return text;
}

std::string_view nearest(std::string_view word, const std::vector<std::string_view>& candidates) {
    constexpr size_t longest_compared = 100;
    word = word.substr(0, longest_compared);
    std::string_view best;
    size_t fewest = SIZE_MAX;
    for (const std::string_view candidate : candidates) {
        const size_t edits = edit_distance(word, candidate);
        if (edits < fewest) {
            fewest = edits;
            best = candidate;
        }
    }
    return best;
}

}  // namespace agentbox
