#include <catch2/catch.hpp>

#include "fake_host.hpp"

using namespace agentbox;
using namespace agentbox::testing;
using Catch::Contains;

namespace {

Policy from_text(const std::string& text) {
    FakeProfiles store;
    store.files["./p"] = text;
    return build_policy(store, {"./p"}, {});
}

}  // namespace

TEST_CASE("the built-in levels have the documented limits") {
    const auto summary = [](const std::string& name) {
        const Policy policy = policy_with({}, name);
        std::string text = fmt::format("{} {}", name_of(policy.isolation), name_of(policy.workspace.mode));
        for (const char* key : {"memory", "pids", "cpus", "disk", "timeout", "output"}) {
            text += ' ';
            text += std::get<std::string>(find_option(fmt::format("limits.{}", key)).binding.show(policy));
        }
        return text;
    };
    CHECK(summary("low") == "process ro 1G 128 1 256M 5m 64M");
    CHECK(summary("medium") == "namespace rw 8G 4096 none 4G none none");
    CHECK(summary("high") == "namespace cow 8G 2048 4 6G 10m 64M");
    CHECK(summary("critical") == "microvm copy 512M 128 1 256M 5m 16M");
}

TEST_CASE("later layers win on single values and add to lists, and flags come last") {
    FakeProfiles store;
    store.files["one"] = "extends = 'medium'\nlimits = { pids = 1, memory = '1M' }\nfilesystem.hide = ['a']";
    store.files["two"] = "limits.pids = 2\nlimits.memory = '2M'\nfilesystem.hide = ['b']";
    const Policy policy =
        build_policy(store, {"one", "two"}, {{setting_from_assignment("limits.memory=none"), {}}});
    CHECK(policy.workspace.mode == WorkspaceMode::read_write);
    CHECK(policy.limits.pids == 2U);
    CHECK_FALSE(policy.limits.memory);
    CHECK(policy.filesystem.hide == List{"a", "b"});
}

TEST_CASE("extends finds a file beside its own, and neither loops nor goes on for ever") {
    FakeProfiles store;
    store.files = {
        {"d/a.toml", "extends = 'b.toml'"}, {"d/b.toml", "strict = true"}, {"loop", "\nextends = 'loop'"}};
    CHECK(build_policy(store, {"d/a.toml"}, {}).strict);
    CHECK_THROWS_WITH(build_policy(store, {"loop"}, {}), "loop:2: loop extends itself");
    for (int i = 0; i < 20; ++i) store.files[fmt::format("p{}", i)] = fmt::format("extends = 'p{}'", i + 1);
    CHECK_THROWS_WITH(build_policy(store, {"p0"}, {}), Contains("16 profiles deep"));
}

TEST_CASE("a profile reads the same however it was saved") {
    const std::string clean = to_toml(from_text("[limits]\npids = 7\n"));
    CHECK(to_toml(from_text("\xEF\xBB\xBF[limits]\r\npids = 7")) == clean);
    CHECK_THROWS_WITH(from_text("\xFF\xFE["), Contains("UTF-16"));
}

TEST_CASE("dots count towards a key's depth only outside strings and comments") {
    const std::string dots(300, '.');
    for (const char* form : {"# {}", "description = '{}'", R"(description = "\"{}")",
                             "description = '''\n{}''''", R"(description = """a""{}""")"}) {
        const std::string line = fmt::format(fmt::runtime(form), dots);
        CHECK_NOTHROW(from_text(line));
        CHECK_THROWS_WITH(from_text(fmt::format("{}\na{}", line, dots)), Contains("at most 16 parts"));
    }
}

TEST_CASE("each mistake in a profile names its line and its remedy") {
    const std::pair<std::string, std::string> mistakes[] = {
        {"[limit]\nmemory = 1", "./p:2: unknown key 'limit.memory'; did you mean 'limits.memory'?"},
        {"timeout = 1", "did you mean 'limits.timeout'?"},
        {"extend = 'low'", "did you mean 'extends'?"},
        {"\n\nstrict = 'yes'", "./p:3: strict has the wrong type: it takes true or false"},
        {"filesystem.read = '/a'", "a list of strings"},
        {"workspace.mode = 'cwo'", "./p:1: workspace.mode: 'cwo' is not one of"},
        {"limits.memory = '1X'", "is not a size"},
        {"limits.pids = -1", "is not a whole number"},
        {"limits = 1", "is a section"},
        {"version = 2", "upgrade"},
        {"filesystem.hide = [\"a\\u0000b\"]", "NUL"},
        {"[=", "./p:1: not valid TOML"},
        {"\nstrict = ", "./p:2: not valid TOML"},
        {std::string(100'000, '.'), "dots"},
    };
    for (const auto& mistake : mistakes)
        CHECK_THROWS_WITH(from_text(mistake.first), Contains(mistake.second));
}

TEST_CASE("only a colon before an absolute path starts a destination") {
    const auto grants = policy_with({"filesystem.read=a:b", "filesystem.read=a:b:/c"}).filesystem.read;
    CHECK((grants.at(0).path == "a:b" && grants.at(0).destination.empty()));
    CHECK((grants.at(1).path == "a:b" && grants.at(1).destination == "/c"));
}
