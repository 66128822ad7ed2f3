// What planning reads in a project that nobody trusts: symlinks, git's pointers and settings, and programs.

#include "../unit/fake_host.hpp"
#include "plan/inside_files.hpp"
#include "plan/programs.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

/// Entries lie between '|'. Each is NAME=CONTENT for a file, or NAME>TARGET for a symlink.
void add_entries(testing::FakeHost& fake, std::string_view input) {
    constexpr size_t most_entries = 8;
    constexpr size_t longest_name = 64;
    const Path project = fake.host.current_folder.value_or(Path());
    std::vector<std::string_view> entries = split(input, '|');
    entries.resize(std::min(entries.size(), most_entries));
    for (const std::string_view entry : entries) {
        const size_t mark = entry.find_first_of("=>");
        if (mark > longest_name || holds(entry, {"\0", 1})) continue;
        const Path path = Path(entry.substr(0, mark)).rebased(Path(), project);
        if (fake.info(path).kind != FileKind::missing) continue;
        fake.add(path.str(), entry[mark] == '=' ? FileKind::file : FileKind::symlink,
                 std::string(entry.substr(mark + 1)));
    }
}

void check_project(std::string_view input) {
    static const Policy policy = testing::policy_with({}, "medium");
    const Path outside[] = {Path("/home/u/.ssh/id"), Path("/home/u/other/.git/HEAD"),
                            Path("/home/u/other/source")};
    testing::FakeHost fake;
    for (const Path& file : outside) fake.add(file.str());
    fake.add("/home/u/other/.git/objects", FileKind::directory);
    add_entries(fake, input);

    const auto plan = accepted([&] { return make_plan(policy, fake.host, "id"); });
    if (!plan) return;
    const InsideFiles inside(*plan, fake);
    for (const Path& file : outside) {
        for (const Path& place : inside.places_of(file))
            require(!inside.allows(place, Use::read), "a project cannot widen its own sandbox");
    }
    const Path secret("/home/u/project/.env");
    if (fake.info(secret).kind == FileKind::file)
        require(!inside.allows(secret, Use::read), "a secret file is masked");
}

void check_program(std::string_view start) {
    const std::string path = interpreter_of(start).path;
    require(holds(start, path) && !holds(path, {"\0", 1}), "an interpreter's name is a string in the file");
}

std::vector<std::string> sample_programs() {
    constexpr size_t headers_size = 1024;
    return {read_file(AT_FDCWD, "/bin/sh").value_or("").substr(0, headers_size)};
}

const Target project("project", check_project);
const Target program("program", check_program, sample_programs);

}  // namespace
}  // namespace agentbox::fuzz
