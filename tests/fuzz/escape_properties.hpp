#pragma once

// What the escape filter promises, for its fuzz target and its unit test. It shares no code with the filter.

#include <array>

#include "stdio/escape_filter.hpp"
#include "stdio/terminal_reports.hpp"
#include "sys/text.hpp"

namespace agentbox::testing {

/// Whether `text`, which follows an ESC and holds no other, starts with a whole sequence that asks for
/// nothing.
inline bool starts_harmlessly(std::string_view text, bool precedes_terminator) {
    constexpr size_t none = std::string_view::npos;
    if (text.starts_with(']')) {
        const std::string_view body = text.substr(1, text.find('\a') - 1);
        const uint64_t number = parse_unsigned(body.substr(0, body.find(';'))).value_or(52);
        const bool is_free_text = number <= 2 || number == 8 || number == 133;
        return (text.find('\a') != none || precedes_terminator) && number != 52 && number <= 133 &&
               (is_free_text || body.find('?') == none);
    }
    if (!text.starts_with('['))
        return !text.empty() && !contains(std::string_view("PX^_kZ% \r\n"), text.front());
    const size_t end = text.find_first_not_of("0123456789:;<=>? !", 1);
    if (end == none || text[end] < '@') return false;
    if (text[end] == 't') return text.starts_with("[22") || text.starts_with("[23");
    if (text[end] == 'h' &&
        contains(std::array{"[?9", "[?1000", "[?1002", "[?1003", "[?1004"}, text.substr(0, end)))
        return false;
    return !contains(std::string_view("cinxy"), text[end]);
}

/// Empty if all hold for output that comes in these pieces while another program has the keyboard.
inline std::string_view broken_promise(const std::vector<std::string_view>& pieces) {
    EscapeFilter filter;
    std::string input;
    std::string output;
    for (const std::string_view piece : pieces) {
        input += piece;
        output += filter.feed(piece);
    }
    if (output != EscapeFilter().feed(input)) return "the cuts change nothing";
    if (output != EscapeFilter().feed(output)) return "what has passed passes again";
    TerminalReports().intercept(output, TerminalReports::Reader::stranger);
    if (output != valid_utf8(output)) return "the output is UTF-8";
    for (size_t at = 0; at < output.size(); ++at) {
        const std::string_view rest = std::string_view(output).substr(at + 1);
        if (output[at] == '\x05') return "nothing asks for the answerback message";
        if (output[at] == '\xc2' && static_cast<unsigned char>(rest.front()) < 0xa0)
            return "no C1 control passes";
        if (output[at] != '\x1b') continue;
        const size_t next = std::min(rest.find('\x1b'), rest.size());
        if (!starts_harmlessly(rest.substr(0, next), rest.substr(next).starts_with("\x1b\\")))
            return "each sequence is whole, and neither asks for a report nor names the clipboard";
    }
    return {};
}

}  // namespace agentbox::testing
