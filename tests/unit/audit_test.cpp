#include <catch2/catch.hpp>

#include "audit/chain.hpp"
#include "audit/code.hpp"
#include "audit/redactor.hpp"
#include "audit/words.hpp"

using namespace agentbox;
using namespace agentbox::audit;

namespace {

using Lines = std::vector<std::string>;

Lines chain_of(size_t count, Head& head) {
    Lines lines;
    while (lines.size() < count) {
        lines.push_back(seal({"start", R"({"id":"a"})"}, head));
        lines.back().pop_back();
    }
    return lines;
}

ChainReport check(const Lines& lines, const std::optional<Head>& kept = {}) {
    ChainCheck chain(kept);
    for (const std::string& line : lines) chain.add(line, {});
    return chain.finish();
}

std::optional<Code> code(const Lines& command) {
    return code_of(command);
}

}  // namespace

TEST_CASE("a record states its time in UTC") {
    Head head;
    const std::chrono::system_clock::time_point leap_day{std::chrono::milliseconds(1'709'251'199'007)};
    CHECK_THAT(
        seal({"end", R"({"a":1})", leap_day}, head),
        Catch::StartsWith(R"({"version":1,"time":"2024-02-29T23:59:59.007Z","event":"end","a":1,"seq":1,)"));
    CHECK(Head::parse(head.str()) == head);
}

TEST_CASE("a change to any one byte of a log is found") {
    Head head;
    const Lines lines = chain_of(3, head);
    REQUIRE(check(lines, head).problems.empty());
    size_t unnoticed = 0;
    for (size_t line = 0; line < lines.size(); ++line) {
        for (size_t at = 0; at < lines[line].size(); ++at) {
            Lines changed = lines;
            changed[line][at] ^= 1;
            unnoticed += check(changed).problems.empty() ? 1 : 0;
        }
    }
    CHECK(unnoticed == 0);
}

TEST_CASE("no part of a line passes for a record") {
    Head head;
    const std::string line = chain_of(1, head).front();
    size_t accepted = 0;
    for (size_t cut = 1; cut <= line.size(); ++cut)
        accepted += parse_line(line.substr(cut)) || parse_line(line.substr(0, line.size() - cut)) ? 1 : 0;
    CHECK(accepted == 0);
}

TEST_CASE("a missing start is excused only as far as a drop record says") {
    Head head;
    Lines lines = chain_of(4, head);
    const Head second = links_of(lines[1]).value().own;
    lines.push_back(seal({"drop", R"({"through":2})"}, head));
    lines.back().pop_back();
    lines.erase(lines.begin(), lines.begin() + 2);
    CHECK(check(lines).problems.empty());
    CHECK(check(lines, second).problems.empty());
    lines.erase(lines.begin());
    CHECK(check(lines).problems.at(0).detail == "record 3 is missing, and not through rotation");
}

TEST_CASE("inline code is found among an interpreter's options") {
    const Code expected{Code::Kind::inline_text, "X"};
    for (const Lines& command :
         std::vector<Lines>{{"sh", "-c", "X", "name"},
                            {"/bin/bash", "--norc", "-euo", "pipefail", "-c", "--", "X"},
                            {"python3.11", "-W", "error", "-Bc", "X", "-c", "argument"},
                            {"python", "-cX"},
                            {"env", "A=b", "node", "-r", "module", "--eval=X"},
                            {"node", "-pe", "X"},
                            {"perl", "-Mfeature=say", "-lne", "X", "file"}}) {
        CAPTURE(command);
        CHECK(code(command) == expected);
    }
    CHECK(code({"ruby", "-e", "a", "-e", "b"}) == Code{Code::Kind::inline_text, "a\nb"});
}

TEST_CASE("a script is the first operand, unless the code comes from elsewhere") {
    CHECK(code({"python3", "-u", "a.py", "-c", "argument"}) == Code{Code::Kind::script, "a.py"});
    CHECK(code({"bash", "-o", "errexit", "a.sh"}) == Code{Code::Kind::script, "a.sh"});
    CHECK(code({"./a"}) == Code{Code::Kind::program, "./a"});
    for (const Lines& command : std::vector<Lines>{{"python3", "-m", "pytest", "-c", "x"},
                                                   {"sh", "-s", "a"},
                                                   {"node", "-"},
                                                   {"sh", "-c"},
                                                   {"env"},
                                                   {"ls"},
                                                   {}}) {
        CAPTURE(command);
        CHECK(!code(command));
    }
}

TEST_CASE("secrets that overlap, change case or are cut short leave no piece") {
    Redactor redactor;
    redactor.learn("A", "abcdef123456");
    redactor.learn("B", "123456uvwxyz\n");
    CHECK(redactor.redact("<abcdef123456uvwxyz>") == "<[secret:A]>");
    CHECK(redactor.redact("ABCDEF123456.test 123456uvwxyz") == "[secret:A].test [secret:B]");
    CHECK(redactor.redact("cut at abcdef1234") == "cut at [secret:A]");
}

TEST_CASE("ordinary variables do not blot out ordinary words") {
    Policy policy;
    policy.environment.set = {{"MODE", "test"}, {"DB_PASSWORD", "pw12"}};
    Redactor redactor;
    redactor.learn_variables(
        {{"HOME", "/home/someone"}, {"TOKEN_FILE", "/etc/token"}, {"KEYBOARD", "dvorak"}}, policy);
    CHECK(redactor.redact("test /home/someone /etc/token dvorak pw12") ==
          "test /home/someone /etc/token dvorak [secret:DB_PASSWORD]");
}

TEST_CASE("words are quoted for a shell, and cut between characters") {
    CHECK(command_line({"echo", "", "it's", "a/b"}) == R"(echo '' 'it'\''s' a/b)");
    CHECK(shortened("a€b", 2) == "a[4 more bytes]");
}
