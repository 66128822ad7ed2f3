#include <catch2/catch.hpp>

#include "workspace/ignore_rules.hpp"
#include "workspace/line_diff.hpp"

using namespace agentbox;

TEST_CASE("a merge takes the edits of both sides, and a shared edit once") {
    CHECK(merge_lines("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", find_edits) == "A\nb\nC\n");
    CHECK(merge_lines("a\nb\nc\n", "A\nb\nc\n", "a\nB\nc\n", find_edits) == "A\nB\nc\n");
    CHECK(merge_lines("a\nb\nc\n", "b\nc\n", "a\nb\nc\nd", find_edits) == "b\nc\nd");
    CHECK(merge_lines("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", find_edits) == "A\nb\nC\n");
}

TEST_CASE("a merge refuses to guess") {
    CHECK(!merge_lines("a\nb\n", "A\nb\n", "x\nb\n", find_edits));
    CHECK(!merge_lines("a\nb\n", "b\n", "A\nb\n", find_edits));
    CHECK(!merge_lines("a\n", "a\nb\n", "a\nc\n", find_edits));
    CHECK(!merge_lines("a\nb\n", "a\nb", "a\nb\nc\n", find_edits));
}

TEST_CASE("ignore rules match as git's do") {
    const IgnoreRules rules("# note\n*.log\n!keep.log\n/top\nout/\ndoc/**/tmp\ncache/**\n");
    CHECK(rules.ignores("a/b.log", false) == true);
    CHECK(rules.ignores("a/keep.log", false) == false);
    CHECK(rules.ignores("top", false) == true);
    CHECK(!rules.ignores("a/top", false));
    CHECK(rules.ignores("a/out", true) == true);
    CHECK(!rules.ignores("a/out", false));
    CHECK(rules.ignores("doc/tmp", false) == true);
    CHECK(rules.ignores("doc/a/b/tmp", false) == true);
    CHECK(rules.ignores("cache/a/b", false) == true);
    CHECK(!rules.ignores("cache", true));
}
