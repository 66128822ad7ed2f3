#include <catch2/catch.hpp>

#include "git/keys.hpp"
#include "git/objects.hpp"
#include "plan/secret_files.hpp"

using namespace agentbox;

TEST_CASE("an edit of git's configuration leaves the rest as it was written") {
    const std::string text =
        "# mine\n[core] ; here\n\tbare = no\n[branch \"a\"]\n\tmerge = x\n[User]\n\tname = A";
    const git::Values changes{{{"branch", "a", "merge"}, {}},
                              {{"user", {}, "name"}, {"B #1"}},
                              {{"remote", "u\"p", "url"}, {"./p"}}};
    CHECK(
        git::with_values(text, changes) ==
        "# mine\n[core] ; here\n\tbare = no\n[User]\n\tname = \"B #1\"\n[remote \"u\\\"p\"]\n\turl = ./p\n");
}

TEST_CASE("a configuration is read up to its first mistake") {
    for (const char* mistake : {"[open", "x = \"open", "x = \\q", "1x = y", "[a \"b\" ]", "x y"}) {
        const git::Config config(std::string("[a]\nb = c\n") + mistake + "\nd = e\n");
        CHECK((!config.is_valid && config.settings.size() == 1));
    }
}

TEST_CASE("a URL loses its login, and ssh keeps a user without a password") {
    CHECK(git::without_url_credentials("a https://u:p@ss@h/x@y ssh://git@h/r ssh://u:p@h git@h:r") ==
          "a https://h/x@y ssh://git@h/r ssh://h git@h:r");
}

TEST_CASE("object ids are git's, also for a file that was checked out with CRLF") {
    CHECK(git::id_of("blob", "", git::sha1_length) == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
    CHECK(git::id_of("blob", "", git::sha256_length) ==
          "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813");
    CHECK(git::is_checkout_of("a\r\n", "78981922613b2afb6025042ff6bd878ac1994e85"));
    CHECK_FALSE(git::is_checkout_of("b\n", "78981922613b2afb6025042ff6bd878ac1994e85"));
}

TEST_CASE("an edit of a masked settings file keeps its credentials") {
    CHECK(unmask(Path("/p/.npmrc"), "a=1\n//r/:_authToken=t\n", "a=1\n", "a=2") ==
          "a=2\n//r/:_authToken=t\n");
}
