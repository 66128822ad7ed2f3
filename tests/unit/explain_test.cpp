// The pure parts of tracing, allowed commands and learning.

#include <elf.h>

#include <catch2/catch.hpp>

#include "explain/proposals.hpp"
#include "fake_host.hpp"
#include "plan/inside_files.hpp"
#include "plan/programs.hpp"
#include "sys/text.hpp"
#include "trace/tally.hpp"

using namespace agentbox;
using namespace agentbox::testing;

TEST_CASE("a flag reads back as it was written, and prose does not read as a flag") {
    for (const char* argument : {"/a", "/a b", "it's", "''", "$(a);*", "GET https://a.test/"}) {
        const FlagUse flag{"--ro", argument};
        CHECK(FlagUse::parse(flag.str()) == flag);
    }
    for (const char* text :
         {"", "--ro", "remove --hide a", "--ro /a --allow-sensitive", "--ro 'a' 'b'", "--ro '"})
        CHECK_FALSE(FlagUse::parse(text));
}

TEST_CASE("a program's interpreter is read from any bytes without harm") {
    CHECK(interpreter_of("#! \t/bin/sh -e\nrest").path == "/bin/sh");
    CHECK(interpreter_of("#!\n/bin/sh").kind == Interpreter::Kind::none);

    const auto elf = [](uint64_t table_at, uint64_t name_at) {
        const Elf64_Ehdr file{
            .e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64}, .e_phoff = table_at, .e_phnum = 1};
        const Elf64_Phdr segment{.p_type = PT_INTERP, .p_offset = name_at};
        return std::string(reinterpret_cast<const char*>(&file), sizeof file) +
               std::string(reinterpret_cast<const char*>(&segment), sizeof segment) + "/lib/ld.so" + '\0';
    };
    const std::string whole = elf(sizeof(Elf64_Ehdr), sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr));
    CHECK(interpreter_of(whole).path == "/lib/ld.so");
    for (size_t size = 0; size < whole.size(); ++size)
        CHECK(interpreter_of(whole.substr(0, size)).path.empty());
    CHECK(interpreter_of(elf(UINT64_MAX, 0)).kind == Interpreter::Kind::unseen_loader);
    CHECK(interpreter_of(elf(sizeof(Elf64_Ehdr), UINT64_MAX)).kind == Interpreter::Kind::unseen_loader);
}

TEST_CASE("a plain plan reports no calls, and tracing adds only guards") {
    const FakeHost machine;
    const Plan plain = machine.plan();
    const Plan traced = machine.plan({"audit.trace=true"});
    CHECK_FALSE(contains(plain.seccomp.guards, Guard::tell_programs));
    CHECK(contains(traced.seccomp.guards, Guard::tell_everything));
    CHECK(traced.mounts.size() == plain.mounts.size());
    CHECK(traced.landlock.rules.size() == plain.landlock.rules.size());
}

TEST_CASE("with commands.allow, nothing is both writable and executable") {
    FakeHost machine;
    machine.add("/usr/bin/git");
    machine.add("/usr/bin/less");
    const Plan plan = machine.plan({"commands.allow=git", "workspace.mode=rw"});
    const InsideFiles inside(plan, machine);
    CHECK(inside.allows(Path("/usr/bin/git"), Use::execute));
    CHECK_FALSE(inside.allows(Path("/usr/bin/less"), Use::execute));
    CHECK_FALSE(
        any_of(plan.mounts, [](const Mount& mount) { return mount.access.write && mount.access.execute; }));
}

TEST_CASE("learning proposes no reserved address, system call or key store") {
    FakeHost machine;
    machine.add("/home/u/.aws/config");
    const Proposer proposer(machine.host, Path("/home/u/project"));
    for (const char* hint :
         {"--allow-net 169.254.169.254", "--allow-net 10.0.0.1:22", "--allow-net '[fd00::1]'",
          "--resolve a.test=10.0.0.1", "--set syscalls.allow=ptrace", "--ro /home/u/.aws/config",
          "--ro /home/u", "--rw /", "--socket /run/a"}) {
        CAPTURE(hint);
        CHECK_FALSE(proposer.can_lift({.hint = hint}));
    }
    for (const char* hint : {"--allow-net a.test", "--host-port 5432", "--ro /srv/data"})
        CHECK(proposer.can_lift({.hint = hint}));
}

TEST_CASE("a tally keeps its order, and counts what it has no room for") {
    Tally<int> tally;
    for (const int key : {3, 1, 3, 2}) tally.add(key, 0);
    tally.take_back(1);
    tally.add(4, size_t{8} << 20);
    const auto entries = tally.entries();
    REQUIRE(entries.size() == 2);
    CHECK((entries[0].key == 3 && entries[0].count == 2 && entries[1].key == 2));
    CHECK(tally.omitted() == 1);
}
