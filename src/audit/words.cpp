#include "audit/words.hpp"

#include <fmt/format.h>

#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

std::string in_quotes(const std::string& word) {
    const auto is_special = [](unsigned char c) {
        return std::isalnum(c) == 0 && !contains(std::string_view("_-+=/.,:@%"), c);
    };
    if (!word.empty() && !any_of(word, is_special)) return word;
    std::string text(1, '\'');
    for (const char c : word) text += c == '\'' ? std::string_view(R"('\'')") : std::string_view(&c, 1);
    return text + '\'';
}

}  // namespace

std::string command_line(const std::vector<std::string>& words) {
    std::string line;
    for (const std::string& word : words) line.append(line.empty() ? 0 : 1, ' ').append(in_quotes(word));
    return line;
}

std::string shortened(std::string_view text, size_t most) {
    if (text.size() <= most) return std::string(text);
    for (int back = 0; back < 3 && most > 0 && (text[most] & 0xc0) == 0x80; ++back) --most;
    return fmt::format("{}[{} more bytes]", text.substr(0, most), text.size() - most);
}

}  // namespace agentbox::audit
