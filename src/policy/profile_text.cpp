#include "policy/profile_text.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::string_view_literals;

constexpr auto npos = std::string_view::npos;

size_t line_at(std::string_view text, size_t position) {
    return 1 + std::count(text.begin(), text.begin() + position, '\n');
}

void check_encoding(std::string_view text, const std::string& label) {
    if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv))
        fail("{}:1: the file is UTF-32; save it as UTF-8", label);
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.substr(0, 2).find('\0') != npos)
        fail("{}:1: the file is UTF-16; save it as UTF-8", label);
    if (const size_t at = text.find('\0'); at != npos)
        fail("{}:{}: the file holds a NUL byte, so it is not text; name a TOML file", label,
             line_at(text, at));
    if (const std::string mended = valid_utf8(text); mended != text) {
        const size_t at = std::mismatch(text.begin(), text.end(), mended.begin()).first - text.begin();
        fail("{}:{}: the file is not UTF-8, but perhaps Latin-1 or Windows-1252; save it as UTF-8", label,
             line_at(text, at));
    }
    for (size_t at = text.find('\r'); at != npos; at = text.find('\r', at + 1)) {
        if (!text.substr(at).starts_with("\r\n"))
            fail("{}:{}: a line ends in CR alone; save the file with LF or CRLF", label, line_at(text, at));
    }
}

/// The length of the string, in any of TOML's four forms, with which `text` starts.
size_t string_length(std::string_view text) {
    const char quote = text[0];
    const std::string_view delimiter = text.substr(0, text.starts_with(std::string(3, quote)) ? 3 : 1);
    size_t at = delimiter.size();
    while (at < text.size() && !text.substr(at).starts_with(delimiter))
        at += quote == '"' && text[at] == '\\' ? 2 : 1;
    // A long string's last one or two characters may be quotes too.
    return std::min(delimiter.size() == 1 ? at + 1 : text.find_first_not_of(quote, at), text.size());
}

/// toml++ 3.3 recurses once for each part of a dotted key, with no bound.
void check_key_depth(std::string_view text, const std::string& label) {
    size_t parts = 1;
    for (size_t at = 0; at < text.size();) {
        const char letter = text[at];
        if (letter == '\n' || letter == ',' || letter == '=') parts = 1;
        if (letter == '.' && ++parts > deepest_profile_nesting) {
            fail("{}:{}: too many dots outside quotes; a key has at most {} parts", label, line_at(text, at),
                 deepest_profile_nesting);
        }
        if (letter == '#') {
            at = text.find('\n', at);
        } else {
            at += letter == '"' || letter == '\'' ? string_length(text.substr(at)) : 1;
        }
    }
}

}  // namespace

void check_profile_text(std::string_view text, const std::string& label) {
    check_encoding(text, label);
    check_key_depth(text, label);
}

std::string_view syntax_remedy(std::string_view text, size_t line_number) {
    for (; line_number > 1; --line_number) text.remove_prefix(text.find('\n') + 1);
    const std::string_view line = text.substr(0, text.find('\n'));
    constexpr std::pair<std::string_view, std::string_view> signs[] = {
        {"```", "remove the Markdown fence round the text"},
        {"\u201C", "replace the curly quotes with straight ones"},
        {"\u201D", "replace the curly quotes with straight ones"},
        {"\u2018", "replace the curly quotes with straight ones"},
        {"\u00A0", "replace the no-break space with a plain one"},
        {"\u200B", "remove the zero-width space"},
        {"\\", "in double quotes a backslash starts an escape, so double it or use single quotes"},
    };
    for (const auto& [sign, remedy] : signs) {
        if (line.find(sign) != npos) return remedy;
    }
    return {};
}

}  // namespace agentbox
