#include <catch2/catch.hpp>

#include "workspace/scan.hpp"

using namespace agentbox;
using namespace std::string_literals;

namespace {

using Concerns = std::set<Concern>;

Concerns scan_new(const std::string& bytes, std::string_view name = "file", mode_t mode = 0644) {
    return scan(name, {Node{}, ""}, {Node{NodeKind::file, mode, bytes.size()}, bytes});
}

Concerns scan_edit(const std::string& before, const std::string& after, mode_t new_mode = 0644) {
    return scan("file", {Node{NodeKind::file, 0644, before.size()}, before},
                {Node{NodeKind::file, new_mode, after.size()}, after});
}

std::string repeated(std::string_view piece, int times) {
    std::string text;
    while (times-- > 0) text += piece;
    return text;
}

// Put together here, so that no other scanner takes this file for a leak.
std::string key_body() {
    return repeated("a1B2c3D4e5F6", 3);
}

}  // namespace

TEST_CASE("the scan tells programs by magic, mode and name") {
    CHECK(scan_new("\177ELF\0"s) == Concerns{Concern::executable});
    CHECK(scan_new("text", "file", 0755) == Concerns{Concern::executable});
    CHECK(scan_new("#!/bin/sh\n") == Concerns{Concern::script});
    CHECK(scan_new("echo\n", "install.sh") == Concerns{Concern::script});
    CHECK(scan_new("#![no_std]\n").empty());
    CHECK(scan_new("MZ is a country code\n").empty());
}

TEST_CASE("the scan finds tokens, private keys and assigned secrets") {
    for (const std::string& text : {"x = ghp_" + key_body(), "AKIA"s + "IOSFODNN7EXAMPLE",
                                    "-----BEGIN OPENSSH "s + "PRIVATE KEY-----\nabc",
                                    "\"db_password\": \"" + key_body() + '"', "API_KEY=" + key_body()}) {
        CAPTURE(text);
        CHECK(scan_new(text) == Concerns{Concern::secret});
    }
}

TEST_CASE("the scan passes over placeholders, names, hashes and rules") {
    for (const std::string& text : {"ghp_" + repeated("x", 36), "token = read_token_from_environment()"s,
                                    "commit = " + key_body(), "task-" + key_body(), repeated("=", 2000),
                                    repeated("sha256 " + repeated("0123456789abcdef", 4) + '\n', 50)}) {
        CAPTURE(text);
        CHECK(scan_new(text).empty());
    }
}

TEST_CASE("the scan finds long payloads, on one line or wrapped") {
    CHECK(scan_new("eval('" + repeated(key_body(), 20) + "')") == Concerns{Concern::encoded});
    CHECK(scan_new(repeated(key_body() + key_body() + '\n', 10)) == Concerns{Concern::encoded});
    CHECK(scan_new(repeated(key_body(), 5)).empty());
}

TEST_CASE("only what an edit brought in is a finding") {
    const std::string before = "#!/bin/sh\nghp_" + key_body() + '\n';
    CHECK(scan_edit(before, before + "echo\n").empty());
    CHECK(scan_edit(before, before + "gho_" + key_body()) == Concerns{Concern::secret});
    CHECK(scan_edit(before, before, 0755) == Concerns{Concern::script});
}

TEST_CASE("text beyond the scan's reach is a finding") {
    CHECK(scan("file", {Node{}, ""}, {Node{NodeKind::file, 0644, most_scanned_bytes + 1}, "start"}) ==
          Concerns{Concern::unscanned});
}
