#include "stdio/escape_filter.hpp"

#include <catch2/catch.hpp>
#include <random>

#include "../fuzz/escape_properties.hpp"

namespace agentbox::testing {
namespace {

std::string filtered(std::string_view bytes) {
    return EscapeFilter().feed(bytes);
}

}  // namespace

TEST_CASE("what draws passes the escape filter unchanged") {
    const std::string text = GENERATE(
        "plain\ttext\r\n\a\b", "\xc3\x9b\xc3\x9d \xe2\x94\x9c \xf0\x9f\x98\x80",
        "\x1b[1;38;2;1;2;3m\x1b[4:3m\x1b[m", "\x1b[?1049h\x1b[2J\x1b[3;4H\x1b[1;24r\x1b[2 q\x1b[?25l",
        "\x1b(0q\x1b(B\x1bM\x1b=", "\x1b]0;caf\xc3\xa9\a",
        "\x1b]8;;https://example.com/?a\x1b\\link\x1b]8;;\x1b\\", "\x1b]11;rgb:00/00/00\a", "\x1b[22;0;0t");
    CHECK(filtered(text) == text);
}

TEST_CASE("the escape filter drops what reaches beyond the screen") {
    const std::string sequence =
        GENERATE("\x1b]52;c;eA==\a", "\x1b]52;c;?\x1b\\", "\x1b]052;c;eA==\a",
                 "\x9d"
                 "52;c;eA==\x9c",
                 "\xc2\x9d"
                 "52;c;eA==\xc2\x9c",
                 "\x1b]5\x01"
                 "2;c;eA==\a",
                 "\x1b]1337;Copy=:eA==\a", "\x1b]11;?\a", "\x1bPtmux;\x1b\x1b]52;c;eA==\a\x1b\\",
                 "\x1bP\x1b]52;c;eA==\a\x1b\\", "\x1bP$qm\x1b\\", "\x1b_Ga=q\x1b\\", "\x1b[21t",
                 "\x9b"
                 "21t",
                 "\x1b[>q", "\x1b[?1$p", "\x1b[?2l", "\x1b[?2048h", "\x1b[5i", "\x1bZ", "\x1b%@", "\x05");
    CHECK(filtered("<" + sequence + ">") == "<>");
}

TEST_CASE("a terminal for single bytes gets no C1 control inside what looks like UTF-8") {
    CHECK(EscapeFilter(EscapeFilter::Encoding::single_byte)
              .feed("\xe9\xc3\x9d"
                    "52;c;eA==\a.") == "\xe9\xc3.");
}

TEST_CASE("no mixture of pieces of sequences gets past the escape filter") {
    const std::vector<std::string> pieces = {
        "\x1b", "\x1b[", "\x1b]", "\x1bP", "\x1b\\", "[",    "]",    "\a",   "\n",  "\x18",  "\x05",
        "\x9b", "\x9d",  "\x9c",  "\x90",  "\xc2",   "\xe2", "\x82", "\xc0", "52;", "0;",    "11;",
        "5",    "6",     "21",    "1004",  ";",      "?",    ">",    "$",    " ",   "tmux;", "c",
        "n",    "t",     "m",     "h",     "p",      "q",    "Z",    "x"};
    std::mt19937 random(15);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
    for (int round = 0; round < 10'000; ++round) {
        std::string input;
        for (size_t count = random() % 24; count > 0; --count) input += pieces[random() % pieces.size()];
        const std::string_view whole = input;
        const size_t cut = random() % (input.size() + 1);
        const std::string_view broken = broken_promise({whole.substr(0, cut), whole.substr(cut)});
        if (!broken.empty()) FAIL(broken << ": " << printable(input));
    }
    SUCCEED();
}

}  // namespace agentbox::testing
