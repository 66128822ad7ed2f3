// The names and numbers are those of "XTerm Control Sequences".

#include "stdio/escape_allowlist.hpp"

#include <fmt/format.h>

#include <cctype>

#include "stdio/terminal_reports.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

bool is_among(char letter, std::string_view letters) {
    return contains(letters, letter);
}

bool is_listed(std::string_view word, std::string_view words) {
    return contains(split(words, ' '), word);
}

/// Left out are the modes that change how bytes are read (VT52, Tektronix) or that send reports unasked.
constexpr std::string_view private_modes =
    "1 4 5 6 7 8 12 25 45 66 69 2026 2027 "       // cursor, keypad, wrapping, margins, drawing
    "47 1047 1048 1049 "                          // the alternate screen
    "9 1000 1002 1003 1004 1006 1007 1015 1016 "  // mouse and focus
    "1034 1036 1039 2004 7727";                   // the meta and escape keys, bracketed paste

/// One mode a sequence, so that TerminalReports can find those that it looks for.
std::string allowed_modes(std::string_view prefix, std::string_view numbers, char final) {
    constexpr std::string_view insert_and_cursor = "4 34";
    std::string shown;
    for (const std::string_view mode : split(numbers, ';')) {
        if (is_listed(mode, prefix.empty() ? insert_and_cursor : private_modes))
            shown += fmt::format("\x1b[{}{}{}", prefix, mode, final);
    }
    return shown;
}

bool only_draws(std::string_view prefix, std::string_view numbers, std::string_view suffix, char final) {
    if (prefix == "?") return suffix.empty() && is_among(final, "JK");  // selective erase
    if (prefix == ">") return suffix.empty() && final == 'm';           // how modified keys are sent
    if (!prefix.empty()) return false;
    if (suffix == " ") return is_among(final, "@Aq");  // sideways scrolling, the cursor's shape
    if (suffix == "!") return final == 'p';            // soft reset
    if (!suffix.empty()) return false;
    // Of the window operations, only saving and restoring the title.
    if (final == 't') return is_listed(numbers, "22 22;0 22;1 22;2 22;0;0 23 23;0 23;1 23;2 23;0;0");
    return is_among(final, "@ABCDEFGHIJKLMPSTXZ`abdefgmrsu");  // moving, erasing, scrolling, colours
}

}  // namespace

std::string allowed_escape(std::string_view intermediates, char final) {
    const bool is_allowed =
        (intermediates.empty() && is_among(final, "78=>DEHMc")) ||            // cursor, keypad, reset
        (is_listed(intermediates, "( ) * +") && is_among(final, "012AB")) ||  // line drawing
        (intermediates == "#" && is_among(final, "34568"));                   // large letters
    return is_allowed ? fmt::format("\x1b{}{}", intermediates, final) : "";
}

std::string allowed_control(std::string_view body, char final) {
    const std::string_view prefix = body.substr(0, !body.empty() && is_among(body.front(), "<=>?") ? 1 : 0);
    const std::string_view rest = body.substr(prefix.size());
    const std::string_view numbers = rest.substr(0, rest.find_first_not_of("0123456789:;"));
    const std::string_view suffix = rest.substr(numbers.size());
    if (is_among(final, "hl") && suffix.empty() && (prefix.empty() || prefix == "?"))
        return allowed_modes(prefix, numbers, final);
    if (only_draws(prefix, numbers, suffix, final)) return fmt::format("\x1b[{}{}", body, final);
    const std::string query =
        fmt::format("\x1b[{}{}{}{}", prefix, numbers == "0" ? "" : numbers, suffix, final);
    return is_known_query(query) ? query : "";
}

std::string allowed_command(std::string_view body, std::string_view terminator) {
    const std::string_view number = body.substr(0, body.find(';'));
    // With a '?' in place of a colour, these would be queries.
    const bool names_colours = std::ranges::all_of(
        body, [](unsigned char letter) { return std::isalnum(letter) != 0 || contains("#:/;", letter); });
    const bool is_allowed = is_listed(number, "0 1 2 8 133") ||  // titles, links, the marks of a prompt
                            (is_listed(number, "4 10 11 12 104 110 111 112") && names_colours);
    return is_allowed ? fmt::format("\x1b]{}{}", body, terminator) : "";
}

}  // namespace agentbox
