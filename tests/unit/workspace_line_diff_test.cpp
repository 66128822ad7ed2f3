#include <catch2/catch.hpp>
#include <optional>
#include <random>

#include "workspace/line_diff.hpp"

using namespace agentbox;

namespace {

/// Applies the hunks strictly; nothing if a line or a count is not what they say.
std::optional<std::string> patched(std::string_view before, const std::vector<Hunk>& hunks) {
    std::string result;
    size_t old_line = 0;
    size_t new_line = 0;
    for (const Hunk& hunk : hunks) {
        for (; old_line < hunk.old_start; ++old_line, ++new_line) {
            const size_t length = before.find('\n') + 1;
            result += before.substr(0, length);
            before.remove_prefix(length);
        }
        if (old_line != hunk.old_start || new_line != hunk.new_start) return std::nullopt;
        for (const auto& [mark, text] : hunk.lines) {
            if (mark != '+') {
                if (!before.starts_with(text)) return std::nullopt;
                before.remove_prefix(text.size());
                ++old_line;
            }
            if (mark != '-') {
                result += text;
                ++new_line;
            }
        }
        if (old_line != hunk.old_start + hunk.old_count || new_line != hunk.new_start + hunk.new_count)
            return std::nullopt;
    }
    return result += before;
}

std::string random_text(std::mt19937& random, size_t lines, unsigned kinds_of_line) {
    std::string text;
    for (size_t i = 0; i < lines; ++i) text += std::to_string(random() % kinds_of_line) + '\n';
    return random() % 4 == 0 ? text + "unfinished" : text;
}

}  // namespace

TEST_CASE("the hunks turn any text into any other") {
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
        const std::string before = random_text(random, random() % 40, 4);
        const std::string after = random_text(random, random() % 40, 5);
        CAPTURE(before, after);
        REQUIRE(patched(before, diff_lines(before, after, find_edits)) == after);
    }
}

TEST_CASE("texts that exhaust the search still get a correct diff") {
    std::mt19937 random(2);
    const std::string before = random_text(random, 60'000, 50);
    const std::string after = random_text(random, 50'000, 50);
    const bool is_correct = patched(before, diff_lines(before, after, find_edits)) == after;
    CHECK(is_correct);
}

TEST_CASE("edits far apart in a long text give short hunks") {
    std::mt19937 random(3);
    const std::string middle = random_text(random, 50'000, 1000) + '\n';
    const std::string before = "a\n" + middle + "b\n";
    const std::string after = "A\n" + middle + "B\n";
    const std::vector<Hunk> hunks = diff_lines(before, after, find_edits);
    REQUIRE(hunks.size() == 2);
    CHECK(hunks[0].lines.size() == 5);
    CHECK(hunks[1].lines.size() == 5);
}

TEST_CASE("a search that hides a changed line, or points outside the texts, is not believed") {
    const auto diff_with = [](const std::vector<Edit>& edits) {
        return diff_lines("a\nb\n", "A\nB\n", [&](std::string_view, std::string_view) { return edits; });
    };
    CHECK(diff_with({{0, 2, 0, 2}}).size() == 1);
    CHECK_THROWS(diff_with({{0, 1, 0, 1}}));
    CHECK_THROWS(diff_with({{0, 3, 0, 2}}));
    CHECK_THROWS(diff_with({{1, 2, 1, 2}, {0, 1, 0, 1}}));
}
